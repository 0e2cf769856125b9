"""The reference evaluation of each op, against live TensorFlow."""

import json
import os
import pathlib
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

ROOT = pathlib.Path(__file__).resolve().parents[2]
needs_tensorflow_2 = pytest.mark.skipif(tf.__version__.startswith("1."), reason="the oracle is TensorFlow 2")


@needs_tensorflow_2
def test_random_shapes_and_attributes(tmp_path):
    """Draws more and larger cases than the recorded ones, and has the C++ test judge values and inferred shapes."""
    recorder = ROOT / "tests/rewriter/ops/record_op_cases.py"
    subprocess.run(
        [sys.executable, "-B", recorder, "--out", tmp_path, "--seed=1", "--rounds=5", "--largest=6"], check=True
    )
    judge = pathlib.Path(os.environ.get("QUANTIZE_BINARY", ROOT / "build/bin/quantize")).with_name("ops_test")
    done = subprocess.run(
        [judge, "--gtest_filter=Ops/*"],
        env={**os.environ, "QUANTIZE_OP_CASES": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert "[  PASSED  ] 15 tests" in done.stdout


def read_idx(path):
    data = path.read_bytes()
    dtype = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}[data[2]]
    return np.frombuffer(data, dtype, offset=4 + 4 * data[3])


def test_utensor_cases(quantize, shared, tmp_path):
    """Another project's float and eightbit graphs come as close to its expected outputs as they do in TensorFlow."""
    folder = shared / "corpus/utensor_op_cases"
    for name, graphs in json.loads((folder / "cases.json").read_text()).items():
        for graph, case in graphs.items():
            output = case["output"]
            quantize(
                "run", "--in", folder / name / graph, "--outputs", output, "--out", tmp_path / "out.npz", "--reference"
            )
            error = np.abs(np.load(tmp_path / "out.npz")[output].ravel() - read_idx(folder / name / case["expected"]))
            assert error.max() <= case["max_abs_error_tf2_19"] + 1e-5, graph


RUN_SSD = """
import sys, numpy as np, tensorflow as tf
graph, image, out = sys.argv[1:]
with tf.Graph().as_default() as imported:
    tf.import_graph_def(tf.compat.v1.GraphDef.FromString(open(graph, "rb").read()), name="")
    (fed,) = [op.outputs[0] for op in imported.get_operations() if op.type == "Placeholder"]
    np.save(out, tf.compat.v1.Session().run("Squeeze:0", {fed: np.load(image)}))
"""


@needs_tensorflow_2
def test_graph_transforms_ssd(quantize, shared, tmp_path):
    """The classic ops round differently in 1.14 and under oneDNN, so the oracle is a process without it."""
    folder = shared / "seeds/ssd_mobilenet_qat"
    graph, image = folder / "graph_transforms_eightbit.pb", tmp_path / "image.npy"
    np.save(image, np.load(folder / "expected.npz")["image"])
    plain = {**os.environ, "TF_ENABLE_ONEDNN_OPTS": "0"}
    subprocess.run([sys.executable, "-c", RUN_SSD, graph, image, tmp_path / "boxes.npy"], env=plain, check=True)
    quantize(
        "run", "--in", graph, "--data", image, "--outputs", "Squeeze", "--out", tmp_path / "out.npz", "--reference"
    )
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["Squeeze"], np.load(tmp_path / "boxes.npy"))
