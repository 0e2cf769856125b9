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
