"""The TensorBoard plugin: the only layer that knows HTTP."""
