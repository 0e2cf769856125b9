"""Whole networks keep their meaning through `--target float`.

Each result runs in this TensorFlow, and also in the Python that QUANTIZE_TF1_PYTHON names, if it is set.
"""

import importlib
import os
import pathlib
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from inference_support import IS_TF1, Converted, assert_close
from run_graph import run_graph

pytestmark = [pytest.mark.slow, pytest.mark.skipif(IS_TF1, reason="the sources need TensorFlow 2")]

# The smallest member of each family, and the least input size that leaves it more than one pixel.
APPLICATIONS = {
    "ConvNeXtTiny": 64,
    "DenseNet121": 64,
    "EfficientNetB0": 64,
    "EfficientNetV2B0": 64,
    "InceptionResNetV2": 107,
    "InceptionV3": 107,
    "MobileNet": 64,
    "MobileNetV2": 64,
    "MobileNetV3Small": 64,
    "NASNetMobile": 64,
    "ResNet50": 64,
    "ResNet50V2": 64,
    "VGG16": 32,
    "Xception": 71,
}
NOT_CANONICAL = {"BatchMatMulV3", "Conv2DBackpropInput", "Einsum", "StatefulPartitionedCall", "PartitionedCall"}


def assert_matches(converted, input_name, samples, outputs, expected, tolerance=1e-4):
    assert not converted.ops & NOT_CANONICAL
    runs = [run_graph(converted.path, input_name, samples, outputs)]
    python = os.environ.get("QUANTIZE_TF1_PYTHON")
    if python:
        files = [converted.path.with_name(name) for name in ("samples.npy", "results.npz")]
        np.save(files[0], samples)
        script = pathlib.Path(__file__).with_name("run_graph.py")
        subprocess.run([python, script, converted.path, input_name, *files, *outputs], check=True)
        runs.append(list(np.load(files[1]).values()))
    for results in runs:
        for actual, wanted in zip(results, expected):
            assert_close(actual, wanted, tolerance)


def well_scaled_application(name, images):
    """Random weights under which every layer matters, with the moving statistics of `images`."""
    keras = tf.keras
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(weights=None, input_shape=images.shape[1:], include_top=False)
    random = np.random.RandomState(0)
    for variable in model.trainable_variables:
        shape = tuple(variable.shape)
        if len(shape) > 1:
            variable.assign(random.normal(0, (2 / np.prod(shape[:-1])) ** 0.5, shape))
        else:
            # A positive beta keeps most ReLUs open. Otherwise a deep random network amplifies rounding errors.
            variable.assign(random.uniform(-0.2, 0.2, shape) + (0 if variable.name == "bias" else 0.7))
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images, training=True)
    logits = keras.layers.Dense(10)(keras.layers.GlobalAveragePooling2D()(model.output))
    return keras.Model(model.input, logits)


@pytest.mark.parametrize("name", APPLICATIONS)
def test_keras_application(quantize, tmp_path, name):
    side = APPLICATIONS[name]
    images = np.random.RandomState(0).uniform(0, 255, (4, side, side, 3)).astype("f")
    model = well_scaled_application(name, images)
    model.export(tmp_path / "model", verbose=False)
    converted = Converted(quantize, tmp_path / "model", tmp_path)
    assert "Rsqrt" not in converted.ops or name == "ConvNeXtTiny"
    expected = model(images, training=False).numpy()
    assert_matches(converted, *converted.inputs, images, converted.outputs, [expected])
    # Deep networks with random weights amplify any noise, so this asks only for a graph that TensorFlow runs.
    quantize("--in", tmp_path / "model", "--out", tmp_path / "int8.pb", "--all-integer", "--min-sqnr", 0)
    (scores,) = run_graph(tmp_path / "int8.pb", *converted.inputs, images[:1], converted.outputs)
    assert scores.shape == expected[:1].shape
    assert np.isfinite(scores).all()


def check_real_model(quantize, folder, cases, case):
    samples = case.data().test[:2]
    expected = cases.run_graph(*cases.float_graph(case, samples[:1]), samples)
    converted = Converted(quantize, case.model, folder, "--inputs", case.input, "--outputs", ",".join(case.outputs))
    if any(op.startswith("FakeQuant") for op in converted.ops):
        # A last-bit difference before a quantizer moves its result by a whole step, and those steps add up.
        assert cases.sqnr(expected, run_graph(converted.path, case.input, samples, case.outputs)) > 30
    else:
        assert_matches(converted, case.input, samples, case.outputs, expected)


def allow_keras2_optimizers():
    """With Keras 3 installed, tf.saved_model.load fails on a model that was saved with its Keras 2 optimizer."""
    from tensorflow.python.keras.optimizer_v2.optimizer_v2 import RestoredOptimizer
    from tensorflow.python.saved_model import revived_types

    if "optimizer" not in revived_types.registered_identifiers():
        version = revived_types.VersionedTypeRegistration(
            lambda _: RestoredOptimizer(), version=2, min_producer_version=1, min_consumer_version=1
        )
        revived_types.register_revived_type("optimizer", lambda _: False, [version])


def test_real_models(quantize, shared, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(shared / "acceptance")
    allow_keras2_optimizers()
    cases = importlib.import_module("cases")
    for name, case in cases.CASES.items():
        print(name)
        check_real_model(quantize, tmp_path, cases, case)
