"""Fine-tune distilgpt2 with a planted fault, and let TensorView find it.

    python examples/torch_distilgpt2.py logs/distilgpt2
    tensorview check logs
    tensorview logs

A new GELU, written with exp, is put into one block. It is right until its input is large, which happens at one token.
"""

import argparse

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tensorboard_plugin_tensorview as tv

MODEL = "distilbert/distilgpt2"
TEXTS = [
    "The loss fell for two hours, and then it was not a number at all.",
    "Nobody could say which of the eighty million weights had gone wrong first.",
]
FAULT_STEP, TOKEN, CHANNELS = 3, 5, slice(40, 49)


class HomemadeGelu(torch.nn.Module):
    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        growth = torch.exp(1.702 * hidden)
        return hidden * growth / (1 + growth)  # Inf / Inf, once hidden is over 52.


def plant_outlier(module: torch.nn.Module, inputs: tuple[torch.Tensor], output: torch.Tensor) -> None:
    output[1, TOKEN, CHANNELS] = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description="Fine-tune distilgpt2 with a planted fault.")
    parser.add_argument("logdir", nargs="?", default="logs/distilgpt2")
    logdir = parser.parse_args().logdir

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(MODEL).train()
    model.transformer.wte.requires_grad_(False)
    mlp = model.transformer.h[4].mlp
    mlp.act = HomemadeGelu()
    ids = torch.tensor([row[:12] for row in AutoTokenizer.from_pretrained(MODEL)(TEXTS).input_ids])
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    # Without the filter, each stored step would also hold 0.5 GB of weights and their gradients.
    with tv.watch(model, logdir, exclude=["*/value", "*/grad"]) as watcher:
        for step in range(FAULT_STEP + 2):
            if step == FAULT_STEP:
                mlp.c_fc.register_forward_hook(plant_outlier)
            loss = model(ids, labels=ids).loss
            watcher.add("loss", loss)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            watcher.step()
            print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
