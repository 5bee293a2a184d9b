"""Timing, memory and reporting that the benchmarks share. Run one with `python -m benchmarks.NAME`."""

import contextlib
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

MIB = 1 << 20


def seconds(job: Callable[[], object], repeats: int = 5) -> float:
    """Return the median wall time of a job."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_mib(pid: int | str = "self") -> float:
    """Return the most memory that a process has had resident. Linux only."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """Give a folder that is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="tensorview-bench-") as folder:
        yield Path(folder)


def warm(folder: Path) -> None:
    """Bring a folder's files into the page cache, from which a virtual machine may drop them within seconds."""
    os.sync()
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            while file.read(MIB):
                pass


def report(label: str, value: float, unit: str, *, at_most: float | None = None, at_least: float | None = None) -> None:
    """Print one figure, and whether it meets its target."""
    verdict = ""
    if at_most is not None:
        verdict = f"{'meets' if value <= at_most else 'MISSES'} at most {at_most:g}"
    if at_least is not None:
        verdict = f"{'meets' if value >= at_least else 'MISSES'} at least {at_least:g}"
    print(f"{label:<72}{value:>10.4g} {unit:<5}{verdict}", flush=True)
