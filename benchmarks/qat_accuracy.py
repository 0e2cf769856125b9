"""Test accuracy of a Fashion-MNIST model in float, quantized after training, and trained quantized.

The model is a folder with graph.pbtxt and a checkpoint. Its graph has `images`, `labels`, `logits` and `train_op`.
"""

import argparse
import gzip
import pathlib
import subprocess
import tempfile
from typing import Dict, Tuple

import numpy as np
import tensorflow.compat.v1 as tf

FASHION = pathlib.Path("/usr/share/datasets/fashion-mnist")
BATCH = 64


def load_fashion(part: str) -> Tuple[np.ndarray, np.ndarray]:
    images = np.frombuffer(
        gzip.decompress((FASHION / f"{part}-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16
    )
    labels = np.frombuffer(gzip.decompress((FASHION / f"{part}-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    return images.reshape(-1, 28, 28, 1) / np.float32(255), labels


def restore(session: tf.Session, folder: pathlib.Path) -> tf.train.Saver:
    checkpoint = tf.train.latest_checkpoint(str(folder))
    saver = tf.train.import_meta_graph(checkpoint + ".meta")
    saver.restore(session, checkpoint)
    return saver


def training_mode(graph: tf.Graph) -> Dict[str, bool]:
    return {"is_training:0": True} if any(op.name == "is_training" for op in graph.get_operations()) else {}


def fine_tune(folder: pathlib.Path, out: pathlib.Path, steps: int, rate: float) -> None:
    """Feeds the optimizer a learning rate that falls from `rate` to 0 along a cosine."""
    images, labels = load_fashion("train")
    order = np.random.RandomState(0).permutation(len(images))
    with tf.Graph().as_default() as graph, tf.Session() as session:
        saver = restore(session, folder)
        apply = next(op for op in graph.get_operations() if op.type in ("ApplyAdam", "ApplyRMSProp"))
        learning_rate = apply.inputs[5 if apply.type == "ApplyAdam" else 3]
        feeds = training_mode(graph)
        for step in range(steps):
            rows = order.take(np.arange(step * BATCH, (step + 1) * BATCH), mode="wrap")
            now = rate * (1 + np.cos(np.pi * step / steps)) / 2
            session.run("train_op", {**feeds, "images:0": images[rows], "labels:0": labels[rows], learning_rate: now})
        saver.save(session, str(out / "trained.ckpt"))


class Experiment:
    def __init__(self, binary: str, model: pathlib.Path, work: pathlib.Path) -> None:
        self.binary, self.model, self.work = binary, model, work
        images, self.labels = load_fashion("t10k")
        np.save(work / "test.npy", images)
        np.save(work / "calibration.npy", load_fashion("train")[0][:200])

    def run(self, *arguments: object) -> None:
        done = subprocess.run([self.binary, *map(str, arguments)], capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)

    def exported_accuracy(self, graph: pathlib.Path, *flags: object) -> float:
        exported, results = self.work / "exported.pb", self.work / "results.npz"
        self.run("--in", graph, "--out", exported, "--outputs", "logits", "--all-integer", "--min-sqnr", -99, *flags)
        self.run("run", "--in", exported, "--data", self.work / "test.npy", "--outputs", "logits", "--out", results)
        return 100 * float(np.mean(np.load(results)["logits"].argmax(-1) == self.labels))

    def in_float(self, steps: int = 0, rate: float = 0) -> float:
        if steps == 0:
            return self.exported_accuracy(self.model / "graph.pbtxt", "--target", "float")
        fine_tune(self.model, self.work, steps, rate)
        return self.exported_accuracy(self.work / "trained.ckpt.meta", "--target", "float")

    def after_training(self, bits: int) -> float:
        return self.exported_accuracy(
            self.model / "graph.pbtxt", "--weight-bits", bits, "--calibration", self.work / "calibration.npy"
        )

    def with_training(self, bits: int, steps: int, rate: float, *flags: object) -> float:
        folder = self.work / "qat"
        self.run("qat", "--in", self.model / "graph.pbtxt", "--out", folder, "--weight-bits", bits, *flags)
        fine_tune(folder, folder, steps, rate)
        return self.exported_accuracy(folder / "graph.pbtxt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("model", type=pathlib.Path)
    parser.add_argument("--bits", type=int, nargs="*", default=[8, 4, 3], help="32 trains on in float, as a control")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--rate", type=float, default=1e-3)
    arguments, qat_flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as work:
        experiment = Experiment(arguments.binary, arguments.model, pathlib.Path(work))
        print("| Weight bits | Without training | With training |\n| --- | --- | --- |")
        for bits in arguments.bits:
            if bits == 32:
                before, after = experiment.in_float(), experiment.in_float(arguments.steps, arguments.rate)
            else:
                before = experiment.after_training(bits)
                after = experiment.with_training(bits, arguments.steps, arguments.rate, *qat_flags)
            print(f"| {bits} | {before:.2f} | {after:.2f} |", flush=True)


if __name__ == "__main__":
    main()
