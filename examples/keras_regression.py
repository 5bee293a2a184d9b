"""Fit a Keras model with a planted fault, on any backend, and let TensorView find it.

    KERAS_BACKEND=jax python examples/keras_regression.py logs/keras
    tensorview check logs
    tensorview logs

The model takes the logarithm of prices. One record has -999 where its price is missing.
"""

import argparse

import keras
import numpy as np

import tensorboard_plugin_tensorview as tv

BATCH, FEATURES = 16, 6
FAULT_STEP, ROW, COLUMN = 3, 5, 2


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit a Keras model with a planted fault.")
    parser.add_argument("logdir", nargs="?", default="logs/keras")
    prices = np.random.default_rng(0).uniform(1, 100, (5 * BATCH, FEATURES)).astype("float32")
    targets = np.log(prices).mean(axis=1)
    prices[FAULT_STEP * BATCH + ROW, COLUMN] = -999

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((FEATURES,)),
            keras.layers.Lambda(keras.ops.log, name="log"),
            keras.layers.Dense(32, activation="tanh", name="hidden"),
            keras.layers.Dropout(0.1, name="dropout"),
            keras.layers.Dense(1, name="head"),
        ]
    )
    model.compile(optimizer="adam", loss="mse")
    with tv.watch(model, parser.parse_args().logdir) as watcher:
        model.fit(prices, targets, batch_size=BATCH, shuffle=False, callbacks=[watcher.callback()])


if __name__ == "__main__":
    main()
