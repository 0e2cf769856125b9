"""SavedModels and function graphs of TensorFlow 2 become flat graphs that compute the same."""

import numpy as np
import pytest
import tensorflow as tf
from inference_support import IS_TF1, Converted, assert_close, noise

pytestmark = pytest.mark.skipif(IS_TF1, reason="needs TensorFlow 2")

X = noise(3, 4)
CALLS = {"If", "StatelessIf", "While", "StatelessWhile", "Case", "StatelessCase", "StatefulPartitionedCall"}


def branch(x, w):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: x @ w, lambda: tf.ones_like(x) - x)


def constant_branches(x, w):
    return x @ w + tf.cond(tf.reduce_sum(x) > 0, lambda: 1.0, lambda: 2.0)


def case(x, w):
    index = tf.cast(tf.sign(tf.reduce_sum(x)), tf.int32)
    return tf.switch_case(index, [lambda: x, lambda: x @ w, lambda: x * 3])


def loop(x, w):
    return tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, tf.tanh(y @ w)), [0, x])[1]


def loop_with_invariant_result(x, w):
    return tf.while_loop(lambda i, y, z: i < 2, lambda i, y, z: (i + 1, y + z, x @ w), [0, x, x])[1]


def nested(x, w):
    def step(i, y):
        return i + 1, tf.cond(i > 0, lambda: loop(y, w), lambda: tf.function(branch)(y, w) + loop(x, w))

    return tf.while_loop(lambda i, y: i < 3, step, [0, x])[1]


def mapped(x, w):
    return tf.map_fn(lambda row: tf.linalg.matvec(w, row), x)


def gathered(x, w):
    return tf.gather(w, tf.argmax(x, 1)) + w.gather_nd([[1], [0], [2]]) * x


def second_outputs(x, w):
    return tf.cast(tf.math.top_k(x @ w, 2).indices, tf.float32) + tf.split(tf.nn.silu(x), 2, 1)[1]


def asserted(x, w):
    tf.debugging.assert_less(x, 1e9)
    return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.debugging.check_numerics(x @ w, "bad"), lambda: -x)


def save(folder, function, module, **specs):
    module.serve = tf.function(function)
    tf.saved_model.save(module, str(folder / "model"), module.serve.get_concrete_function(**specs))
    return folder / "model"


def with_weights(dtype="float32"):
    module = tf.Module()
    module.w = tf.Variable(tf.cast(noise(4, 4, seed=1), dtype))
    return module


@pytest.mark.parametrize(
    "function",
    [
        branch,
        constant_branches,
        case,
        loop,
        loop_with_invariant_result,
        nested,
        mapped,
        gathered,
        second_outputs,
        asserted,
    ],
)
def test_control_flow_is_flattened(quantize, tmp_path, function):
    module = with_weights()
    model = save(tmp_path, lambda x: {"y": function(x, module.w)}, module, x=tf.TensorSpec([None, 4]))
    converted = Converted(quantize, model, tmp_path)
    assert not converted.ops & CALLS and not converted.graph.library.function
    for x in (X, -X):
        assert_close(converted.run({"x": x}, "y"), module.serve(x)["y"])
    np.save(tmp_path / "x.npy", X[:1])
    quantize("run", "--in", model, "--data", tmp_path / "x.npy", "--out", tmp_path / "y.npz")
    assert_close(np.load(tmp_path / "y.npz")["y"], module.serve(X[:1])["y"])


def test_inputs_and_outputs_keep_their_keys_and_types(quantize, tmp_path):
    def function(x, ids, flip):
        y = tf.where(flip, -x, x) @ module.w + tf.gather(module.w, ids)
        return {"scores": y, "best": tf.argmax(y, 0), "x": x * 2}

    module = with_weights()
    specs = {"x": tf.TensorSpec([None, 4]), "ids": tf.TensorSpec([None], "int32"), "flip": tf.TensorSpec([], "bool")}
    converted = Converted(quantize, save(tmp_path, function, module, **specs), tmp_path)
    feeds = {"x": X, "ids": np.array([3, 0, 1], "int32"), "flip": True}
    assert converted.outputs == ["best", "scores", "x_output"]
    for name, key in zip(converted.outputs, ["best", "scores", "x"]):
        assert_close(converted.run(feeds, name), function(**feeds)[key])


def test_training_argument_of_a_signature_is_set(quantize, tmp_path):
    def function(x, training):
        return tf.cond(training, lambda: tf.nn.dropout(x, 0.5), lambda: x) @ module.w

    module = with_weights()
    model = save(tmp_path, function, module, x=tf.TensorSpec([None, 4]), training=tf.TensorSpec([], "bool"))
    converted = Converted(quantize, model, tmp_path)
    assert list(converted.inputs) == ["x"]
    assert_close(converted.run({"x": X}, "output_0"), X @ module.w.numpy())


def test_state_that_a_call_carries_is_mentioned(quantize, tmp_path):
    def function(x):
        y = x @ module.w + module.state
        module.state.assign(y[0])
        return y

    module = with_weights()
    module.state = tf.Variable(noise(4))
    converted = Converted(quantize, save(tmp_path, function, module, x=tf.TensorSpec([None, 4])), tmp_path)
    assert "from one call to the next" in converted.messages
    assert_close(converted.run({"x": X}, "output_0"), function(X))


def test_lookup_table_is_filled(quantize, tmp_path):
    module = with_weights()
    entries = tf.lookup.KeyValueTensorInitializer(tf.constant([7, 9], "int64"), tf.constant([1, 3], "int64"))
    module.table = tf.lookup.StaticHashTable(entries, 0)
    model = save(
        tmp_path, lambda ids: tf.gather(module.w, module.table[ids]), module, ids=tf.TensorSpec([None], "int64")
    )
    assert_close(Converted(quantize, model, tmp_path).run({"ids": [9, 7, 5]}, "output_0"), module.w.numpy()[[3, 1, 0]])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_other_float_types_compute_in_float(quantize, tmp_path, dtype):
    module = with_weights(dtype)
    model = save(tmp_path, lambda x: tf.nn.relu(x @ module.w + 0.5), module, x=tf.TensorSpec([None, 4], dtype))
    converted = Converted(quantize, model, tmp_path)
    x = tf.cast(X, dtype).numpy()
    assert converted.inputs["x"].attr["dtype"].type == tf.as_dtype(dtype).as_datatype_enum
    actual = converted.run({"x": x}, "output_0")
    assert actual.dtype == np.float32
    assert_close(actual, np.maximum(x.astype("f") @ module.w.numpy().astype("f") + 0.5, 0))


def convolutional(layers, x):
    x = layers.Conv2D(4, 3, activation="swish")(layers.Reshape([5, 4, 2])(x))
    x = layers.Dropout(0.2)(layers.BatchNormalization(momentum=0.5)(layers.SpatialDropout2D(0.2)(x)))
    return layers.Dense(3)(layers.GaussianDropout(0.1)(layers.GaussianNoise(0.1)(layers.Flatten()(x))))


def recurrent(layers, x):
    x = layers.Bidirectional(layers.LSTM(4, return_sequences=True, dropout=0.2))(layers.Masking()(x))
    return layers.GRU(3)(x)


def attention(layers, x):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4, dropout=0.2)(x, x))
    return layers.Dense(3, "gelu")(layers.AlphaDropout(0.2)(layers.GroupNormalization(2)(x)))


@pytest.mark.parametrize("training", [False, True], ids=["exported", "traced_in_training"])
@pytest.mark.parametrize("network", [convolutional, recurrent, attention])
def test_keras_model(quantize, tmp_path, network, training):
    keras = tf.keras
    keras.utils.set_random_seed(0)
    features = keras.Input([5, 8], name="features")
    model = keras.Model(features, network(keras.layers, features))
    x = noise(6, 5, 8) + 1
    model(x, training=True)
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda x: model(x, training=training), [tf.TensorSpec([None, 5, 8], name="features")])
    archive.write_out(str(tmp_path / "model"), verbose=False)
    converted = Converted(quantize, tmp_path / "model", tmp_path)
    assert not converted.ops & CALLS
    assert_close(converted.run({"features": x}, "output_0"), model(x))


@pytest.mark.parametrize("signature", ["first", "second"])
def test_nodes_keep_their_names_when_signatures_share_a_function(quantize, tmp_path, signature):
    module = with_weights()
    serve = tf.function(lambda x: tf.tanh(tf.matmul(x, module.w, name="product")))
    concrete = serve.get_concrete_function(x=tf.TensorSpec([None, 4]))
    tf.saved_model.save(module, str(tmp_path / "model"), {"first": concrete, "second": concrete})
    converted = Converted(quantize, tmp_path / "model", tmp_path, "--signature", signature)
    assert [node.name for node in converted.graph.node if node.op == "MatMul"] == ["product"]
