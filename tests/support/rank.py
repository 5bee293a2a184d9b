"""Runs the script of one rank, and leaves without shutting the interpreter down.

Gloo's threads outlive `destroy_process_group` once there is a device mesh. On a busy machine one of them can still be
freeing a tensor during the shutdown, and torch then aborts the rank (pytorch/pytorch#179291).
"""

import os
import runpy
import sys

if __name__ == "__main__":
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
    os._exit(0)
