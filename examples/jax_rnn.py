"""Train a small recurrent network in JAX with a planted fault, and let TensorView find it.

    python examples/jax_rnn.py logs/jax
    tensorview check logs
    tensorview logs

Each frame is scaled by its length. One frame is silent, and the gradient of a length at zero is NaN: the forward pass
stays finite, and only the cotangent shows which example, at which time, is to blame.
"""

import argparse
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import tensorboard_plugin_tensorview as tv

BATCH, TIME, FEATURES, WIDTH = 8, 6, 3, 4
FAULT_STEP, EXAMPLE, FRAME = 4, 5, 2


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a recurrent network with a planted fault.")
    parser.add_argument("logdir", nargs="?", default="logs/jax")
    random = np.random.default_rng(0)
    params = {"embed": random.normal(size=(FEATURES, WIDTH)), "mix": random.normal(size=(WIDTH, WIDTH)) / 2}

    with tv.watch(None, parser.parse_args().logdir) as watcher:

        def predict(params: Any, frames: jax.Array) -> jax.Array:
            def cell(state: jax.Array, frame: jax.Array) -> tuple[jax.Array, None]:
                return watcher.tap("state", jnp.tanh(state @ params["mix"] + frame)), None

            embedded = watcher.tap("embed", frames @ params["embed"])
            lengths = jnp.sqrt(jnp.sum(embedded**2, axis=-1, keepdims=True))
            state, _ = jax.lax.scan(cell, jnp.zeros(WIDTH), embedded / (1 + lengths))
            return state.sum()

        def loss_of(params: Any, batch: jax.Array) -> jax.Array:
            predictions = jax.vmap(predict, (None, 0))(params, batch)
            return jnp.mean((predictions - batch[:, -1, 0]) ** 2)

        def update(params: Any, batch: jax.Array) -> tuple[Any, jax.Array]:
            watcher.add("params", params)
            loss, grads = jax.value_and_grad(loss_of)(params, batch)
            watcher.add("grads", grads)
            return jax.tree.map(lambda value, grad: value - 0.05 * grad, params, grads), loss

        compiled = jax.jit(update)
        for step in range(FAULT_STEP + 2):
            batch = random.normal(size=(BATCH, TIME, FEATURES))
            if step == FAULT_STEP:
                batch[EXAMPLE, FRAME] = 0
            params, loss = compiled(params, batch)
            watcher.add("loss", loss)
            watcher.step()
            print(f"step {step}: loss {loss:.3f}")


if __name__ == "__main__":
    main()
