"""Recording tensors from a running program."""
