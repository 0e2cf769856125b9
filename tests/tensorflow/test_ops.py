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


@pytest.mark.skipif(tf.__version__.startswith("1."), reason="the cases are written for TensorFlow 2")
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


def test_graph_transforms_ssd(quantize, shared, tmp_path):
    folder = shared / "seeds/ssd_mobilenet_qat"
    expected = np.load(folder / "expected.npz")
    np.save(tmp_path / "image.npy", expected["image"])
    quantize(
        "run",
        "--in",
        folder / "graph_transforms_eightbit.pb",
        "--data",
        tmp_path / "image.npy",
        "--outputs",
        "Squeeze,convert_scores",
        "--out",
        tmp_path / "out.npz",
        "--reference",
    )
    actual = np.load(tmp_path / "out.npz")
    np.testing.assert_allclose(actual["Squeeze"], expected["eightbit_boxes"], atol=1e-5)
    np.testing.assert_allclose(actual["convert_scores"], expected["eightbit_scores"], atol=1e-5)
