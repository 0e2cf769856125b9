"""What quantization-aware training costs: `step` for a training step, `rewrite` for rewriting Inception v3.

`step` takes a model as qat_accuracy.py does. `rewrite` needs TensorFlow 1.14, for slim and tf.contrib.quantize.
"""

import argparse
import pathlib
import statistics
import subprocess
import tempfile
import time
from typing import Callable, Dict, List

import tensorflow.compat.v1 as tf
from qat_accuracy import BATCH, load_fashion, restore, training_mode


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def rewrite(binary: str, graph: pathlib.Path, out: pathlib.Path, *flags: str) -> None:
    subprocess.run([binary, "qat", "--in", str(graph), "--out", str(out), *flags], check=True, capture_output=True)


def training_step(folder: pathlib.Path) -> Callable[[], object]:
    images, labels = (array[:BATCH] for array in load_fashion("t10k"))
    with tf.Graph().as_default() as graph:
        session = tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1))
        restore(session, folder)
    feeds = {**training_mode(graph), "images:0": images, "labels:0": labels}
    return lambda: session.run("train_op", feeds)


def time_steps(binary: str, model: pathlib.Path, work: pathlib.Path) -> None:
    rewrite(binary, model / "graph.pbtxt", work / "per channel")
    rewrite(binary, model / "graph.pbtxt", work / "per tensor", "--target=classic")
    steps = {
        "float": training_step(model),
        **{name: training_step(work / name) for name in ("per channel", "per tensor")},
    }
    times: Dict[str, List[float]] = {name: [] for name in steps}
    # In turns, so that a slow spell of the machine hits all alike.
    for _ in range(41):
        for name, step in steps.items():
            times[name].append(seconds(step))
    medians = {name: statistics.median(values) for name, values in times.items()}
    for name, median in medians.items():
        print(f"{name}: {1000 * median:.1f} ms, {median / medians['float']:.2f}x")


def time_rewrite(binary: str, work: pathlib.Path) -> None:
    from tensorflow.contrib import quantize, slim
    from tensorflow.contrib.slim.nets import inception

    def build_loss() -> tf.Tensor:
        with slim.arg_scope(inception.inception_v3_arg_scope()):
            logits, ends = inception.inception_v3(tf.placeholder(tf.float32, [32, 299, 299, 3], "images"))
        labels = tf.placeholder(tf.int32, [32], "labels")
        return sum(tf.losses.sparse_softmax_cross_entropy(labels, head) for head in (logits, ends["AuxLogits"]))

    with tf.Graph().as_default():
        build_loss()
        theirs = seconds(quantize.create_training_graph)
    with tf.Graph().as_default() as graph:
        slim.learning.create_train_op(build_loss(), tf.train.GradientDescentOptimizer(0.01))
        tf.train.write_graph(graph, str(work), "graph.pbtxt")
    ours = statistics.median(seconds(lambda: rewrite(binary, work / "graph.pbtxt", work / "qat")) for _ in range(5))
    print(f"tf.contrib.quantize, forward pass in memory: {theirs:.2f} s")
    print(f"quantize qat, both passes from file to file: {ours:.2f} s, {theirs / ours:.1f}x faster")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("what", choices=["step", "rewrite"])
    parser.add_argument("model", type=pathlib.Path, nargs="?")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        if arguments.what == "step":
            time_steps(arguments.binary, arguments.model, pathlib.Path(work))
        else:
            time_rewrite(arguments.binary, pathlib.Path(work))


if __name__ == "__main__":
    main()
