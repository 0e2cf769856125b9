"""Test accuracy of a Fashion-MNIST model trained with `qat --target tflite`, in TensorFlow and in TensorFlow Lite.

The model is a folder as for qat_accuracy.py.
"""

import argparse
import pathlib
import tempfile

import numpy as np
import tensorflow.compat.v1 as tf
from qat_accuracy import Experiment, fine_tune

BATCH = 500


def in_tensorflow(export: pathlib.Path, images: np.ndarray) -> np.ndarray:
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(tf.GraphDef.FromString(export.read_bytes()), name="")
        return np.concatenate(
            [session.run("logits:0", {"images:0": x}) for x in np.split(images, len(images) // BATCH)]
        )


def in_tflite(export: pathlib.Path, images: np.ndarray) -> np.ndarray:
    run = tf.lite.Interpreter(str(export)).get_signature_runner()
    return np.concatenate([run(images=x)["logits"] for x in np.split(images, len(images) // BATCH)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("model", type=pathlib.Path)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--rate", type=float, default=3e-4)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = pathlib.Path(name)
        experiment = Experiment(arguments.binary, arguments.model, work)
        folder, images = work / "qat", np.load(work / "test.npy")
        experiment.run("qat", "--in", arguments.model / "graph.pbtxt", "--out", folder, "--target", "tflite")
        fine_tune(folder, folder, arguments.steps, arguments.rate)
        trained = ["--in", folder / "graph.pbtxt", "--outputs", "logits", "--all-integer", "--min-sqnr", -99]
        experiment.run(*trained, "--out", work / "trained.pb", "--target", "float")
        experiment.run(*trained, "--out", work / "plain.tflite")
        experiment.run(*trained, "--out", work / "expanded.tflite", "--expand-hard-swish")
        results = [in_tensorflow(work / "trained.pb", images)]
        results += [in_tflite(work / export, images) for export in ("plain.tflite", "expanded.tflite")]
    print("| As trained, in TensorFlow | In TensorFlow Lite | With --expand-hard-swish |\n| --- | --- | --- |")
    print("| " + " | ".join(f"{100 * np.mean(y.argmax(-1) == experiment.labels):.2f}" for y in results) + " |")


if __name__ == "__main__":
    main()
