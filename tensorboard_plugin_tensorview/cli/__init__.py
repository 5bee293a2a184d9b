"""The `tensorview` command."""
