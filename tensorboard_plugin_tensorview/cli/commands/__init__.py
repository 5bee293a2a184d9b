"""One module a command, named as the command is.

Its docstring is the help. It has `add_arguments(parser)`, and `run(arguments)`, which returns the exit status.
Every command takes `--json`.
"""
