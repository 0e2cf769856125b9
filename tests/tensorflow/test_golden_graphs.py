"""The portable result of every golden case gives, in this TensorFlow, what TensorFlow 2 recorded for its input."""

import pathlib

import numpy as np
import pytest
import tensorflow as tf
from inference_support import IS_TF1, v1

CASES = sorted(path.parent for path in (pathlib.Path(__file__).parents[2] / "golden_graphs").glob("*/tensorflow.npz"))
# What these cases show is that the passes leave a node as it is, and 1.14 lacks that node's op or kernel.
NEED_TF2 = {"einsum_forms", "portable_declines"}
# Only oneDNN runs the nodes that these leave.
NEED_ONEDNN = {"nchw_declines_unknown_rank", "portable_declines_unknown_filter", "transposed_conv_declines"}


@pytest.mark.parametrize("case", [case for case in CASES if case.name not in NEED_ONEDNN], ids=lambda case: case.name)
def test_result_runs_and_agrees(quantize, tmp_path, case):
    if IS_TF1 and case.name in NEED_TF2:
        pytest.skip("the result needs TensorFlow 2")
    passes = (case / "pipeline.txt").read_text() + " make_portable"
    flags = ["--ranges", case / "ranges.json"] if (case / "ranges.json").exists() else []
    quantize("transform", "--in", case / "input.pbtxt", "--out", tmp_path / "out.pb", "--passes", passes, *flags)
    tolerance = 0.02 if "insert_fake_quant" in passes or "lower_classic" in passes else 1e-5

    recorded = np.load(case / "tensorflow.npz")
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(v1.GraphDef.FromString((tmp_path / "out.pb").read_bytes()), name="")
        for trial in range(2):
            feeds, expected = (
                {key.split("/", 2)[2] + ":0": recorded[key] for key in recorded if key.startswith(f"{side}/{trial}/")}
                for side in ("in", "out")
            )
            for name, value in expected.items():
                actual = session.run(name, feeds)
                assert actual.shape == value.shape
                np.testing.assert_allclose(actual, value, rtol=0, atol=tolerance * np.abs(value).max())
