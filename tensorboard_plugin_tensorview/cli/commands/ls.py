"""List the runs and tensors in a logdir or file."""

import argparse
from typing import Any

from ...catalog.catalog import Catalog
from ...catalog.run import Run
from ..main import ERROR
from ..terminal import print_json, print_problems, print_table, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a logdir or one file")
    parser.add_argument("--run", help="list only this run")


def run(arguments: argparse.Namespace) -> int:
    catalog = Catalog.of(arguments.path)
    names = [arguments.run] if arguments.run else catalog.run_names()
    tensors = [row for name in names for row in _rows(catalog.run(name))]
    problems = catalog.problems()
    if arguments.json:
        print_json({"tensors": tensors, "problems": [problem._asdict() for problem in problems]})
    else:
        lines = [(row["run"], row["name"], row["dtype"], str(list(row["shape"])), _steps_text(row)) for row in tensors]
        if lines:
            print_table([("RUN", "TENSOR", "DTYPE", "SHAPE", "STEPS"), *lines])
        elif not problems:
            say(f"There are no tensors in {arguments.path}, in any format that TensorView reads.")
        print_problems(problems)
    return ERROR if problems and not tensors else 0


def _rows(run: Run) -> list[dict[str, Any]]:
    rows = []
    for listed in run.listing().tensors:
        steps = run.steps(listed.name).steps
        rows.append(
            {"run": run.name, **listed._asdict(), "steps": len(steps), "first_step": steps[0], "last_step": steps[-1]}
        )
    return rows


def _steps_text(row: dict[str, Any]) -> str:
    return str(row["last_step"]) if row["steps"] == 1 else f"{row['first_step']} to {row['last_step']} ({row['steps']})"
