"""`python -m tensorboard_plugin_tensorview` is the `tensorview` command."""

from .cli.main import main

raise SystemExit(main())
