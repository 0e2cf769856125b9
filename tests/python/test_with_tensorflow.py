"""The package in one process with TensorFlow 2 and onnx."""

import gc
import os
import re
import subprocess
import sys
import tempfile

import keras
import numpy as np
import pytest
import quantize
import tensorflow as tf

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def assert_near(actual, expected):
    assert np.linalg.norm(actual - expected) < 0.05 * np.linalg.norm(expected)


def test_the_examples_of_the_manual(manual, monkeypatch):
    names = {}
    for example in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(example, names)
    assert {node.device for node in tf.compat.v1.GraphDef.FromString(names["placed"].data).node} == {"/cpu:0"}
    assert all(map(os.path.getsize, ["int8.pb", "int8.pbtxt", "keras_int8.pb", "report.html"]))
    with monkeypatch.context() as patch:
        patch.setenv("UPDATE_GOLDENS", "1")
        names["test_export"]()
    names["test_export"]()


def test_graph_def_in_and_out(samples):
    frozen = tf.compat.v1.GraphDef.FromString(quantize.quantize("graph.pbtxt", target="float").data)
    result = quantize.quantize(frozen, calibration=tf.constant(samples))
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(result.data), name="")
        expected = session.run("logits:0", {"images:0": samples})
    assert_near(quantize.run(graph, samples, outputs="logits")["logits"], expected)


def test_keras_with_several_inputs_and_outputs():
    keras.utils.set_random_seed(0)
    # Not in the order of their names.
    picture, extra = keras.Input([8, 8, 3], name="picture"), keras.Input([5], name="extra")
    norm = keras.layers.BatchNormalization()
    x = keras.layers.Dropout(0.5)(keras.layers.ReLU()(norm(keras.layers.Conv2D(8, 3)(picture))))
    x = keras.layers.Concatenate()([keras.layers.Flatten()(x), extra])
    model = keras.Model([picture, extra], [keras.layers.Dense(4, name="z")(x), keras.layers.Dense(2, name="a")(x)])
    norm.set_weights([1 + normal(8) ** 2 for _ in range(4)])
    data = [normal(32, 8, 8, 3), normal(32, 5)]
    result = quantize.quantize(model, calibration=tf.data.Dataset.from_tensor_slices(tuple(data)).batch(5))
    assert [layer.is_integer for layer in result.layers] == [True] * 3
    assert [x.name for x in result.inputs + result.outputs] == ["picture", "extra", "z", "a"]
    outputs = quantize.run(result, [data])
    for name, expected in zip("za", model(data)):
        assert_near(outputs[name], expected.numpy())


def test_keras_with_a_dict_of_inputs():
    inputs = {name: keras.Input([3], name=name) for name in ("b", "c", "a")}
    model = keras.Model(inputs, {"y": keras.layers.Dense(2)(inputs["a"] - 2 * inputs["b"]), "x": inputs["c"] + 1})
    data = {name: normal(4, 3) for name in inputs}
    np.testing.assert_allclose(quantize.run(model, data)["y"], model(data)["y"], atol=1e-5)


def test_functions_with_captures_and_control_flow():
    module = tf.Module()
    module.weights, offset = tf.Variable(normal(6, 6) / 3), tf.constant(normal(200, 6))

    @tf.function(input_signature=[tf.TensorSpec([None, 6])], autograph=False)
    def predict(x):
        step = lambda i, x: (i + 1, tf.tanh(x @ module.weights + offset[i]))  # noqa: E731
        return tf.while_loop(lambda i, _: i < 3, step, (0, x))[1], x + 1

    module.predict = predict
    tf.saved_model.save(module, "saved", signatures=predict)
    loaded = tf.saved_model.load("saved")
    x = normal(16, 6)
    for function in (predict, predict.get_concrete_function(), loaded.signatures["serving_default"]):
        outputs = quantize.run(function, {"x": x})
        for index, expected in enumerate(predict(x)):
            np.testing.assert_allclose(outputs[f"output_{index}"], expected, atol=1e-5)


def test_a_function_with_an_unused_argument():
    function = tf.function(lambda y, x: x + 1, autograph=False).get_concrete_function(*2 * [tf.TensorSpec([None])])
    assert quantize.run(function, [(np.zeros(1), np.ones(1))])["output_0"] == 2


def test_a_loaded_function_keeps_its_weights_and_cleans_up(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    gain = tf.Variable(2.0)
    function = tf.function(lambda x: x * gain, autograph=False).get_concrete_function(tf.TensorSpec([None]))
    model = quantize.load(function)
    gain.assign(3.0)
    assert quantize.run(model, np.ones(1))["output_0"] == 2
    del model
    gc.collect()
    assert os.listdir(tempfile.tempdir) == []


def test_refusals(samples):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [2]), 0)
    with pytest.raises(quantize.UnsupportedError, match="tf.saved_model.save"):
        quantize.load(tf.function(lambda x: table.lookup(x), input_signature=[tf.TensorSpec([None], tf.int32)]))
    with pytest.raises(quantize.InputError, match="input_signature"):
        quantize.load(tf.function(lambda x: x))
    with pytest.raises(quantize.InputError, match="keras.Input"):
        quantize.load(keras.Sequential([keras.layers.Dense(1)]))
    with pytest.raises(ValueError, match="repeats forever"):
        quantize.quantize("graph.pbtxt", calibration=tf.data.Dataset.from_tensor_slices(samples).repeat())


@pytest.mark.parametrize("order", ["quantize, onnx, tensorflow", "tensorflow, onnx, quantize"])
def test_any_order_of_import(order):
    script = f"""
import {order}
text = quantize.quantize("graph.pbtxt", "int8.pbtxt").data
with tensorflow.Graph().as_default():
    tensorflow.import_graph_def(tensorflow.compat.v1.GraphDef.FromString(quantize.transform(text, []).data))
model = onnx.load_from_string(quantize.quantize("graph.pbtxt", target="onnx", calibration="samples.npy").data)
onnx.checker.check_model(model, full_check=True)
quantize.verify("graph.pbtxt", model, data="samples.npy")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
