"""Real programs that pause or show values, and a user's folder of their own for them to meet servers in."""

import contextlib
import os
import subprocess
import sys

TRAINING = """\
import sys
import numpy as np
import tensorboard_plugin_tensorview as tv

with tv.watch(None, sys.argv[1], pause_on_bad=True) as watcher:
    for step in range(12):
        watcher.add("x", np.array([[step, 1], [2, np.nan if step == 8 else 3]]))
        if step == 4:
            watcher.pause()
        watcher.add("late", 10 * step)
        watcher.step()
"""
PAUSE_LINE, STEP_LINE = 9, 11


def private_environment(folder, **more):
    """Return an environment in which no real browser opens, and the user's own programs are out of sight."""
    kept = {name: text for name, text in os.environ.items() if name not in ("BROWSER", "TENSORVIEW_PORT")}
    return {**kept, "TMPDIR": str(folder), "BROWSER": "true", **more}


@contextlib.contextmanager
def running(script, *arguments, env, **options):
    process = subprocess.Popen([sys.executable, script, *arguments], env=env, text=True, **options)
    with process:
        try:
            yield process
        finally:
            process.kill()
