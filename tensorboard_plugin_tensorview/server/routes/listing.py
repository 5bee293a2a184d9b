"""Routes that say what there is."""

from typing import Any

from ..call import Call, route
from ..tickets import progress_of


@route("runs")
def runs(call: Call) -> dict[str, Any]:
    catalog = call.catalog
    return {
        # These two come first, so that they never claim more than the lists hold.
        "indexing": catalog.indexing,
        "revision": catalog.revision,
        "runs": catalog.run_names(),
        "jobs": {job: list(ranks.values()) for job, ranks in catalog.jobs().items()},
        "problems": [problem._asdict() for problem in catalog.problems()],
        "logdir": catalog.roots.get("."),
        "logdirs": catalog.roots,
    }


@route("tensors")
def tensors(call: Call) -> dict[str, Any]:
    listing = call.run().listing()
    return {**vars(listing), "tensors": [listed._asdict() for listed in listing.tensors]}


@route("steps")
def steps(call: Call) -> dict[str, Any]:
    tensor = call.text("tensor")
    return vars(call.run().steps(tensor))


@route("progress")
def progress(call: Call) -> dict[str, Any]:
    done, total = progress_of(call.text("ticket")) or (None, None)
    return {"done": done, "total": total}
