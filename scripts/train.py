"""Goes on training the graph in a folder that `quantize qat` wrote, in TensorFlow 1.14 or 2.x."""

import argparse
import ast
import os

import numpy as np
import tensorflow.compat.v1 as tf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("data", help="a .npz file with an array for each placeholder, keyed by its name")
    parser.add_argument("--train-op", default="train_op")
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="such as is_training=True")
    arguments = parser.parse_args()

    data = dict(np.load(arguments.data))
    samples = len(next(iter(data.values())))
    fixed = {name + ":0": ast.literal_eval(value) for name, value in (pair.split("=") for pair in arguments.set)}
    random = np.random.RandomState(0)
    checkpoint = tf.train.latest_checkpoint(arguments.folder)
    with tf.Graph().as_default(), tf.Session() as session:
        saver = tf.train.import_meta_graph(checkpoint + ".meta")
        saver.restore(session, checkpoint)
        for _ in range(arguments.steps):
            rows = random.randint(samples, size=arguments.batch)
            session.run(arguments.train_op, {**fixed, **{name + ":0": array[rows] for name, array in data.items()}})
        print(saver.save(session, os.path.join(arguments.folder, "trained.ckpt")))


if __name__ == "__main__":
    main()
