"""Times export with 100 calibration images beside the peers' tools, and the passes on ever larger graphs.

Ours is timed as a whole process, with verification. The peers are timed inside Python, after their imports.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import prepare
import tensorflow as tf
from cache import Files, argument_parser

# Random weights amplify any noise, which would set off the guard; the peers have none.
UNGUARDED = ["--all-integer", "--min-sqnr", "0"]


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def time_ours(binary: Path, model: Path, folder: Path, *flags: object) -> tuple[float, float]:
    """The median seconds of three conversions, and the peak memory in MB."""
    # A child of this process would start out with its memory, so the peak is taken by a small one in between.
    peak = folder / "peak.txt"
    command = ["time", "-f", "%M", "-o", peak, binary, "--in", model, "--out", folder / "out.pb", *UNGUARDED, *flags]
    times = [
        seconds(lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True)) for _ in range(3)
    ]
    return float(np.median(times)), int(peak.read_text()) * 1024 / 1e6


def frozen_function(path: Path, samples: np.ndarray) -> object:
    graph = tf.compat.v1.GraphDef.FromString(path.read_bytes())
    spec = tf.TensorSpec(samples[:1].shape, name="x")
    run = tf.function(lambda x: tf.import_graph_def(graph, {"input": x}, ["Identity:0"])[0])
    return run.get_concrete_function(spec)


def compare(binary: Path, files: Files, folder: Path, with_tflite: bool) -> str:
    stored = np.load(files.samples)
    samples = np.stack([np.roll(stored[i % len(stored)], i, axis=0) for i in range(100)])
    np.save(folder / "samples.npy", samples)
    ours, megabytes = time_ours(binary, files.frozen, folder, "--calibration", folder / "samples.npy")
    bare, _ = time_ours(binary, files.frozen, folder)
    function = frozen_function(files.frozen, samples)
    name = prepare.write_float_onnx(function, folder / "float.onnx")
    peers = [seconds(lambda: prepare.quantize_onnx(folder / "float.onnx", name, samples, folder / "out.onnx"))]
    if with_tflite:
        peers.append(seconds(lambda: prepare.write_tflite(function, samples, folder / "out.tflite")))
    cells = [f"{ours:.2f} s", *(f"{peer:.2f} s ({peer / ours:.1f}x)" for peer in peers), f"{bare:.2f} s"]
    return " | ".join([*cells, f"{megabytes:.0f} MB of {4 * os.path.getsize(files.frozen) / 1e6 + 200:.0f}"])


def write_chain(nodes: int, path: Path) -> None:
    """Residual blocks of convolution, BatchNorm and ReLU, with an Identity behind every weight."""
    random = np.random.default_rng(0)

    def weight(values: np.ndarray) -> tf.Tensor:
        return tf.identity(tf.constant(values.astype("f")))

    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 4, 4, 8])
        for block in range(nodes // 14):
            with tf.name_scope(f"block{block}"):
                y = tf.nn.conv2d(x, weight(random.normal(0, 1e-4, (1, 1, 8, 8))), 1, "SAME")
                beta, mean = (weight(random.normal(0, 1e-4, 8)) for _ in range(2))
                gamma, variance = (weight(random.uniform(0.5, 2, 8)) for _ in range(2))
                x = tf.nn.relu(
                    x + tf.compat.v1.nn.fused_batch_norm(y, gamma, beta, mean, variance, is_training=False)[0]
                )
    path.write_bytes(graph.as_graph_def().SerializeToString())


def main() -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(networks=["mobilenet_v2", "resnet50", "inception_v3"])
    parser.add_argument("--binary", type=Path, default=Path(__file__).parents[1] / "build/bin/quantize")
    parser.add_argument("--no-tflite", action="store_true", help="leave out the slowest peer")
    parser.add_argument("--nodes", type=int, nargs="*", help="time chains of these sizes instead of the networks")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for nodes in arguments.nodes or []:
            write_chain(nodes, folder / "chain.pb")
            print(f"{nodes} nodes: {time_ours(arguments.binary, folder / 'chain.pb', folder)[0]:.2f} s", flush=True)
        if arguments.nodes:
            return
        print(
            "Network | quantize | ONNX Runtime |" + " TensorFlow Lite |" * (not arguments.no_tflite), "No data | Peak"
        )
        for network in arguments.networks:
            row = compare(arguments.binary, Files(arguments.cache / network), folder, not arguments.no_tflite)
            print(f"{network} | {row}", flush=True)


if __name__ == "__main__":
    main()
