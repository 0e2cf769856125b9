"""Graphs are trained for a few steps, converted, and compared with the same network built for inference."""

from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from inference_support import IS_TF1, Converted, assert_close, noise, v1
from tensorflow.python.ops import control_flow_util
from training_layers import (
    BATCH,
    LAYERS,
    LIBRARY_LAYERS,
    SWITCHES,
    batch_norm,
    classify,
    conv,
    layers_norm,
    upsample,
    weight,
)

IMAGES = noise(BATCH, 8, 8, 3) * 2 + 1
LABELS = np.arange(BATCH) % 4
needs_tf1 = pytest.mark.skipif(not IS_TF1, reason="needs the layer libraries of TensorFlow 1")


def cases_of(layers, *marks):
    return [
        pytest.param(layer, SWITCHES[switch], id=f"{name}-{switch}", marks=marks)
        for name, (layer, switches) in layers.items()
        for switch in switches
    ]


def cross_entropy(logits):
    labels = v1.placeholder(tf.int64, [None], name="labels")
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))


def placeholder_images(batch=None):
    return v1.placeholder(tf.float32, [batch, 8, 8, 3], name="images")


def control_flow(functional):
    """If and While take resource variables only; Switch and Merge take either kind."""
    return mock.patch.object(control_flow_util, "ENABLE_CONTROL_FLOW_V2", functional)


def train(folder, build, resource=False, run_updates=True):
    """`build` makes the graph and returns its loss. Returns the path of the saved graph."""
    with tf.Graph().as_default() as graph, v1.Session() as session, control_flow(resource and not IS_TF1):
        with v1.variable_scope("", use_resource=resource):
            loss = build()
        updates = v1.get_collection(v1.GraphKeys.UPDATE_OPS) if run_updates else []
        step = [v1.train.AdamOptimizer(0.01).minimize(loss, v1.train.get_or_create_global_step()), updates]
        saver = v1.train.Saver()
        session.run([v1.global_variables_initializer(), v1.local_variables_initializer()])
        known = {"images": IMAGES, "labels": LABELS, "mode": 1, "keep": 0.6}
        feeds = {op.outputs[0]: known[op.name] for op in graph.get_operations() if op.name in known}
        for _ in range(3):
            session.run(step, {tensor: value for tensor, value in feeds.items() if tensor.op.type == "Placeholder"})
        saver.save(session, str(folder / "model"), write_meta_graph=False)
        v1.train.write_graph(graph, str(folder), "graph.pbtxt")
    return folder / "graph.pbtxt"


def predict(folder, network, rename=lambda name: name):
    """Runs a network that was built for inference on the weights in `folder`."""
    with tf.Graph().as_default(), v1.Session() as session:
        output = network(placeholder_images())
        stored = tf.train.load_checkpoint(str(folder))
        for variable in v1.global_variables():
            session.run(
                variable.initializer, {variable.initializer.inputs[1]: stored.get_tensor(rename(variable.op.name))}
            )
        return session.run(output, {"images:0": IMAGES})


@pytest.mark.parametrize("resource", [False, True], ids=["reference", "resource"])
@pytest.mark.parametrize("layer, switch", cases_of(LAYERS) + cases_of(LIBRARY_LAYERS, needs_tf1))
def test_layer_leaves_training_mode(quantize, tmp_path, layer, switch, resource):
    graph = train(tmp_path, lambda: cross_entropy(classify(layer(conv(placeholder_images()), switch()))), resource)
    converted = Converted(quantize, graph, tmp_path)
    assert (list(converted.inputs), converted.outputs) == (["images"], ["logits"])
    assert not [op for op in converted.ops if op.startswith(("Random", "Assign", "Assert", "Var"))]
    expected = predict(tmp_path, lambda images: classify(layer(conv(images), False)))
    assert_close(converted.run({"images": IMAGES}, "logits"), expected)


def plain(images):
    return classify(tf.nn.relu(conv(images)))


def one_hot_labels():
    return tf.one_hot(v1.placeholder(tf.int64, [None], name="labels"), 4)


def loss_by_hand(images):
    probabilities = tf.nn.softmax(plain(images), name="answer")
    return -tf.reduce_sum(one_hot_labels() * tf.math.log(tf.clip_by_value(probabilities, 1e-8, 1)))


def sigmoid_loss(images):
    logits = tf.identity(plain(images), "answer")
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=one_hot_labels(), logits=logits))


def regression(images):
    return tf.reduce_mean(tf.square(tf.add(tf.tanh(plain(images)) * 0.5, 0.5, name="answer") - one_hot_labels()))


def autoencoder(images):
    restored = tf.nn.conv2d(tf.nn.relu(conv(images)), weight("decode", 1, 1, 5, 3), [1, 1, 1, 1], "SAME")
    return tf.reduce_mean(tf.square(tf.sigmoid(restored, "answer") - images))


def with_metrics(images):
    logits = tf.identity(plain(images), "answer")
    loss = cross_entropy(logits)
    labels = v1.get_default_graph().get_tensor_by_name("labels:0")
    v1.metrics.accuracy(labels, tf.argmax(logits, 1))
    tf.math.confusion_matrix(labels, tf.argmax(logits, 1))
    v1.summary.scalar("sparsity", tf.nn.zero_fraction(logits))
    v1.summary.scalar("top", tf.reduce_mean(tf.cast(v1.nn.in_top_k(logits, labels, 2), tf.float32)))
    return loss + 1e-3 * tf.add_n([tf.nn.l2_loss(variable) for variable in v1.trainable_variables()])


def in_pieces(images):
    head, truth = tf.identity(plain(images), "answer"), one_hot_labels()
    boxes = tf.square(tf.sigmoid(head[:, :2]) - truth[:, :2]) + tf.square(tf.exp(head[:, 2:]) - truth[:, 2:])
    return tf.reduce_sum(boxes)


def sampled(images):
    features, table, bias = plain(images), weight("table", 9, 4), weight("offsets", 9)
    tf.add(tf.matmul(features, table, transpose_b=True), bias, name="answer")
    labels = v1.placeholder(tf.int64, [None], name="labels")
    return tf.reduce_mean(tf.nn.sampled_softmax_loss(table, bias, labels[:, None], features, 3, 9))


@pytest.mark.parametrize(
    "loss", [loss_by_hand, sigmoid_loss, regression, autoencoder, with_metrics, in_pieces, sampled]
)
def test_prediction_is_told_from_its_loss(quantize, tmp_path, loss):
    converted = Converted(quantize, train(tmp_path, lambda: loss(placeholder_images())), tmp_path)
    assert (list(converted.inputs), converted.outputs) == (["images"], ["answer"])


def from_iterator():
    dataset = v1.data.Dataset.from_tensor_slices((LABELS, IMAGES)).repeat().batch(BATCH, drop_remainder=True)
    labels, images = v1.data.make_one_shot_iterator(dataset).get_next(name="next")
    return images, labels


def from_queue():
    queue = tf.queue.FIFOQueue(100, [tf.float32, tf.int64], [[8, 8, 3], []])
    v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, queue.enqueue_many([IMAGES, LABELS]))
    return queue.dequeue_many(BATCH, name="next")


def from_noise():
    return tf.random.normal([BATCH, 8, 8, 3], name="next"), tf.random.uniform([BATCH], 0, 4, tf.int64)


@pytest.mark.parametrize("source, name", [(from_iterator, "next_1"), (from_queue, "next"), (from_noise, "next")])
def test_pipeline_becomes_an_input_with_a_free_batch(quantize, tmp_path, source, name):
    def build():
        images, labels = source()
        logits = classify(upsample(conv(images), True))
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))

    converted = Converted(quantize, train(tmp_path, build), tmp_path)
    assert (list(converted.inputs), converted.outputs) == ([name], ["logits"])
    assert converted.shape_of(name) == [-1, 8, 8, 3]
    expected = predict(tmp_path, lambda images: classify(upsample(conv(images), False)))
    assert_close(converted.run({name: IMAGES[:5]}, "logits"), expected[:5])


def test_tower_on_placeholders_wins_over_its_copy_on_a_queue(quantize, tmp_path):
    def build():
        images, labels = from_iterator()
        with v1.variable_scope("net"):
            logits = plain(images)
        fed = placeholder_images()
        with v1.variable_scope("net", reuse=True):
            tf.nn.softmax(plain(fed), name="answer")
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))

    converted = Converted(quantize, train(tmp_path, build), tmp_path)
    assert (list(converted.inputs), converted.outputs) == (["images"], ["net_1/answer"])


def test_first_device_gets_the_whole_batch(quantize, tmp_path):
    def network(images):
        with v1.variable_scope("net", reuse=v1.AUTO_REUSE):
            return plain(images)

    def build():
        labels = v1.placeholder(tf.int64, [None], name="labels")
        logits = [network(share) for share in tf.split(placeholder_images(), 2)]
        tf.argmax(tf.concat(logits, 0), 1)
        return sum(map(v1.losses.sparse_softmax_cross_entropy, tf.split(labels, 2), logits))

    converted = Converted(quantize, train(tmp_path, build), tmp_path)
    assert converted.outputs == ["net/logits"]
    assert_close(converted.run({"images": IMAGES[:5]}, "net/logits"), predict(tmp_path, network)[:5])


def test_statistics_that_were_never_updated_are_refused(quantize, tmp_path):
    layer = batch_norm(True, collect=True)
    graph = train(tmp_path, lambda: cross_entropy(classify(layer(conv(placeholder_images()), True))), run_updates=False)
    message = quantize("--in", graph, "--out", tmp_path / "float.pb", "--target", "float", status=2).stderr
    assert "FusedBatchNorm" in message and "never updated" in message


@needs_tf1
def test_renormalization_fixed_in_training_mode_is_refused(quantize, tmp_path):
    graph = train(tmp_path, lambda: cross_entropy(classify(layers_norm(renorm=True)(conv(placeholder_images()), True))))
    assert "training=False" in quantize("--in", graph, "--out", tmp_path / "f.pb", "--target", "float", status=2).stderr


@pytest.mark.parametrize("use_ema", [False, True])
def test_averaged_weights_are_mentioned_and_can_be_taken(quantize, tmp_path, use_ema):
    def build():
        loss = cross_entropy(plain(placeholder_images()))
        averages = tf.train.ExponentialMovingAverage(0.9).apply(v1.trainable_variables())
        v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, averages)
        return loss

    converted = Converted(quantize, train(tmp_path, build), tmp_path, *["--use-ema"] * use_ema)
    assert "moving averages of 3 variables" in converted.messages
    expected = predict(tmp_path, plain, lambda name: name + "/ExponentialMovingAverage" * use_ema)
    assert_close(converted.run({"images": IMAGES}, "logits"), expected)


@pytest.mark.parametrize("resource", [False, True], ids=["reference", "resource"])
def test_partitioned_variables_are_joined(quantize, tmp_path, resource):
    def network(images, parts=None):
        with v1.variable_scope("net", partitioner=parts and v1.fixed_size_partitioner(parts)):
            ids = tf.argmax(tf.reshape(images, [-1, 16, 12]), 2)
            return classify(v1.nn.embedding_lookup(weight("table", 12, 5), ids, partition_strategy="div"))

    graph = train(tmp_path, lambda: cross_entropy(network(placeholder_images(), 3)), resource)
    converted = Converted(quantize, graph, tmp_path)
    assert_close(converted.run({"images": IMAGES}, "net/logits"), predict(tmp_path, network))


@pytest.mark.parametrize("fused", [False, True])
def test_random_weights_settle_their_statistics(quantize, tmp_path, fused):
    def build():
        y = tf.identity(batch_norm(fused)(conv(placeholder_images(BATCH) * 100), True), "normalized")
        return cross_entropy(classify(y))

    graph = train(tmp_path, build)
    converted = Converted(quantize, graph, tmp_path, "--random-weights", "--outputs", "normalized")
    images = np.random.RandomState(0).uniform(0, 1, [20, 8, 8, 3])
    assert 0.01 < converted.run({"images": images}, "normalized").std() < 2
    first = converted.path.read_bytes()
    assert (
        Converted(quantize, graph, tmp_path, "--random-weights", "--outputs", "normalized").path.read_bytes() == first
    )


@needs_tf1
@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("delays", [{}, {"quant_delay": 100, "freeze_bn_delay": 100}, {"freeze_bn_delay": 2}])
def test_contrib_quantize_gives_its_eval_graph(quantize, tmp_path, fused, delays):
    def network(images, training):
        options = {"is_training": training, "fused": fused, "decay": 0.5, "scale": True}
        norm = tf.contrib.layers.batch_norm
        x = tf.contrib.layers.conv2d(images, 5, 3, normalizer_fn=norm, normalizer_params=options)
        return tf.identity(tf.contrib.layers.conv2d(x, 4, 8, padding="VALID", activation_fn=None)[:, 0, 0], "logits")

    def build():
        loss = cross_entropy(network(placeholder_images(), True))
        tf.contrib.quantize.experimental_create_training_graph(**delays)
        return loss

    def evaluation(images):
        logits = network(images, False)
        tf.contrib.quantize.create_eval_graph()
        return logits

    converted = Converted(quantize, train(tmp_path, build), tmp_path)
    assert (list(converted.inputs), converted.outputs) == (["images"], ["logits"])
    assert_close(converted.run({"images": IMAGES}, "logits"), predict(tmp_path, evaluation))


@needs_tf1
def test_keras_learning_phase(quantize, tmp_path):
    layers = tf.keras.layers
    with tf.Graph().as_default(), v1.Session() as session:
        images = layers.Input([8, 8, 3], name="images")
        x = layers.Dropout(0.3)(layers.BatchNormalization(momentum=0.5)(layers.Conv2D(5, 3)(images)))
        x = layers.GRU(6, dropout=0.2, recurrent_dropout=0.2)(layers.Reshape([6, 30])(x))
        model = tf.keras.Model(images, layers.Dense(4, "softmax", name="head")(layers.BatchNormalization()(x)))
        model.compile("adam", "categorical_crossentropy", ["accuracy"])
        model.fit(IMAGES, np.eye(4)[LABELS], epochs=3, verbose=0)
        expected = model.predict(IMAGES)
        v1.train.Saver().save(session, str(tmp_path / "model"))
    converted = Converted(quantize, tmp_path / "model.meta", tmp_path)
    assert (list(converted.inputs), converted.outputs[0]) == (["images"], "head/Softmax")
    assert_close(converted.run({"images": IMAGES}, "head/Softmax"), expected)


@needs_tf1
def test_estimator_as_checkpoint_and_as_export(quantize, tmp_path):
    def model(features, labels, mode):
        training = mode == tf.estimator.ModeKeys.TRAIN
        logits = classify(v1.layers.dropout(layers_norm()(conv(features["pixels"]), training), training=training))
        predictions = {"scores": tf.nn.softmax(logits, name="scores"), "classes": tf.argmax(logits, 1, name="classes")}
        if not training:
            return tf.estimator.EstimatorSpec(mode, predictions)
        loss = v1.losses.sparse_softmax_cross_entropy(labels, logits)
        step = v1.train.MomentumOptimizer(0.01, 0.9).minimize(loss, v1.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=tf.group(step, v1.get_collection("update_ops")))

    def data():
        return v1.data.Dataset.from_tensor_slices(({"pixels": IMAGES}, LABELS)).batch(BATCH)

    estimator = tf.estimator.Estimator(model, str(tmp_path / "run"))
    estimator.train(lambda: data().repeat(3))
    expected = [row["scores"] for row in estimator.predict(data)]
    converted = Converted(quantize, tmp_path / "run/graph.pbtxt", tmp_path)
    assert converted.outputs == ["scores", "classes", "logits"]
    assert_close(converted.run({"IteratorGetNext": IMAGES}, "scores"), expected)

    with tf.Graph().as_default():
        receiver = tf.estimator.export.build_raw_serving_input_receiver_fn({"pixels": placeholder_images()})
    export = estimator.export_saved_model(str(tmp_path / "export"), receiver).decode()
    assert_close(Converted(quantize, export, tmp_path).run({"pixels": IMAGES}, "scores"), expected)


@pytest.mark.parametrize("name", ["fashion_mobilenet_v1", "fashion_mobilenet_v3", "fashion_contrib_qat"])
def test_trained_networks_match_their_recorded_outputs(quantize, shared, tmp_path, name):
    converted = Converted(quantize, shared / "trained" / name / "graph.pbtxt", tmp_path)
    recorded = np.load(shared / "trained" / name / "expected.npz")
    assert (list(converted.inputs), converted.outputs) == (["images"], ["probabilities", "logits"])
    # A sum that differs in its last bit can move a quantizer by one of its 255 steps.
    tolerance = 0.02 if "FakeQuantWithMinMaxVars" in converted.ops else 1e-4
    assert_close(converted.run({"images": recorded["images"]}, "logits"), recorded["logits"], tolerance)
