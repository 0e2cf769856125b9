"""The reader of ONNX files against the cases that come with the standard: each is computed right, or refused."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
pytestmark = pytest.mark.slow

OPSET = 17


def arrays(values):
    return [onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else np.asarray(v) for v in values]


def closed_model(case):
    """The case with its inputs as initializers, in our operator set; None if it cannot be said there."""
    model = case.model
    ports = [*model.graph.input, *model.graph.output]
    if len(model.graph.node) > 1 or not all(port.type.HasField("tensor_type") for port in ports):
        return None
    # The cases store bfloat16 as integers, which the comparison would take at their word.
    if any(port.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16 for port in ports):
        return None
    for port, array in zip(model.graph.input, arrays(case.data_sets[0][0])):
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, port.name))
    del model.graph.input[:]
    model.opset_import[0].version = OPSET
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return None
    return model


def test_cases_of_the_standard(quantize, tmp_path):
    from onnx.backend.test.case.node import collect_testcases

    right, wrong, refused = [], [], []
    for case in collect_testcases():
        model = closed_model(case)
        if model is None:
            continue
        onnx.save(model, tmp_path / "model.onnx")
        done = quantize("run", "--in", tmp_path / "model.onnx", "--out", tmp_path / "out.npz", status=None)
        assert done.returncode in (0, 2), case.name
        if done.returncode == 2:
            refused.append(case.name)
            continue
        pairs = zip(np.load(tmp_path / "out.npz").values(), arrays(case.data_sets[0][1]))
        agrees = all(a.shape == b.shape and np.allclose(a, b, rtol=2e-3, atol=1e-5, equal_nan=True) for a, b in pairs)
        (right if agrees else wrong).append(case.name)
    print(f"{len(right)} right, {len(refused)} refused")
    assert wrong == []
    assert len(right) > 300
