"""Jobs: folders whose runs are the ranks of one distributed program."""

import re
from collections.abc import Iterable, Mapping

from .run import Run

_RANK = re.compile(r"(?:(?P<job>.+)/)?rank(?P<rank>0|[1-9]\d*)")


def find_jobs(runs: Iterable[str]) -> dict[str, dict[int, str]]:
    """Return the runs of each job, by ascending rank."""
    jobs: dict[str, dict[int, str]] = {}
    for match in sorted(filter(None, map(_RANK.fullmatch, runs)), key=lambda match: int(match["rank"])):
        jobs.setdefault(match["job"] or ".", {})[int(match["rank"])] = match[0]
    return jobs


def job_run(name: str, ranks: Mapping[int, Run], own: Run | None) -> Run:
    """Return a job as one run. `own` holds the files in the job's folder itself."""
    return own or ranks[min(ranks)]
