"""What `watch` costs: a distilgpt2 training step beside other debuggers, and memory over a long run."""

import importlib.util
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM
from transformers.debug_utils import DebugUnderflowOverflow

import tensorboard_plugin_tensorview as tv

from .harness import peak_mib, report, scratch

ROUNDS = 15
WARM_UP_STEPS = 5  # Past the first step, which is written out, and until the held steps are all there.
LONG_RUN_STEPS = 10_000


def distilgpt2() -> Any:
    return AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").train()


def trainer(model: Any, ids: Any, end_step: Callable[[], None] = lambda: None) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def step() -> None:
        model(ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        end_step()

    return step


def ratios(jobs: dict[str, Callable[[], object]]) -> tuple[float, dict[str, float]]:
    """Run the jobs in turns, and return the first one's median seconds and each one's median ratio to it."""
    rounds = []
    for _ in range(ROUNDS + 1):
        times = []
        for job in jobs.values():
            start = time.perf_counter()
            job()
            times.append(time.perf_counter() - start)
        rounds.append(times)
    del rounds[0]
    bare = statistics.median(times[0] for times in rounds)
    return bare, {name: statistics.median(times[at] / times[0] for times in rounds) for at, name in enumerate(jobs)}


def training_step(folder: Path, ids: Any) -> None:
    watched, peer = distilgpt2(), distilgpt2()
    DebugUnderflowOverflow(peer)
    with tv.watch(watched, folder) as watcher:
        step = trainer(watched, ids, watcher.step)
        for _ in range(WARM_UP_STEPS - 1):
            step()
        bare, times = ratios({"bare": trainer(distilgpt2(), ids), "watch": step, "peer": trainer(peer, ids)})
    report("distilgpt2 training step, 2 x 128 tokens, AdamW: bare", bare, "s")
    report("  under watch", times["watch"], "x", at_most=1.25)
    report("  under DebugUnderflowOverflow", times["peer"], "x")


def forward_pass(folder: Path, ids: Any) -> None:
    plain, watched = distilgpt2(), distilgpt2()
    with tv.watch(watched, folder) as watcher:
        jobs: dict[str, Callable[[], object]] = {
            "bare": lambda: plain(ids),
            "watch": lambda: (watched(ids), watcher.step()),
        }
        for _ in range(WARM_UP_STEPS - 1):
            jobs["watch"]()
        bare, times = ratios(jobs)
    report("distilgpt2 forward pass: bare", bare, "s")
    report("  under watch", times["watch"], "x")
    if not importlib.util.find_spec("torchlens"):
        print("  torchlens is not installed")
        return
    # Last, and against the time from before, because torchlens leaves its wrappers on torch's functions.
    torchlens = importlib.import_module("torchlens")
    traced, _ = ratios({"torchlens": lambda: torchlens.trace(plain, ids).cleanup()})
    report("  under torchlens", traced / bare, "x")


def long_run(folder: Path) -> None:
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    with tv.watch(model, folder) as watcher:
        for step in range(LONG_RUN_STEPS):
            if step == LONG_RUN_STEPS // 10:
                early = peak_mib()
            model(torch.randn(16 + step % 50, 64)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            watcher.step()
    report(f"growth of peak memory from step 1,000 to {LONG_RUN_STEPS:,}", peak_mib() - early, "MiB", at_most=2)


def main() -> None:
    torch.manual_seed(0)
    ids = torch.randint(50_000, (2, 128))
    with scratch() as folder:
        long_run(folder / "long")  # First, while the peak is still its own.
        training_step(folder / "training", ids)
        forward_pass(folder / "forward", ids)


if __name__ == "__main__":
    main()
