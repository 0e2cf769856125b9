"""Layers that differ between training and inference, and the switches that choose between the two."""

import numpy as np
import tensorflow as tf
from inference_support import v1
from tensorflow.python.training import moving_averages

BATCH = 6


def weight(name, *shape, **options):
    options.setdefault("initializer", v1.truncated_normal_initializer(stddev=0.3, seed=len(name)))
    return v1.get_variable(name, shape, **options)


def statistic(name, value, size=5):
    return weight(name, size, initializer=v1.constant_initializer(value), trainable=False)


def conv(x, name="conv"):
    return tf.nn.conv2d(x, weight(name, 3, 3, int(x.shape[-1]), 5), [1, 1, 1, 1], "SAME")


def classify(x):
    flat = tf.reshape(x, [BATCH if x.shape.is_fully_defined() else -1, int(np.prod(x.shape.as_list()[1:]))])
    bias = weight("bias", 4, initializer=v1.zeros_initializer())
    return tf.add(tf.matmul(flat, weight("dense", int(flat.shape[1]), 4)), bias, name="logits")


def choose(training, when_training, otherwise):
    if isinstance(training, bool):
        return when_training() if training else otherwise()
    return tf.cond(training, when_training, otherwise)


def average_by_library(variable, value):
    return moving_averages.assign_moving_average(variable, value, 0.5, zero_debias=False)


def average_debiased(variable, value):
    return moving_averages.assign_moving_average(variable, value, 0.5, zero_debias=True)


def average_by_hand(variable, value):
    return v1.assign(variable, variable * 0.5 + value * 0.5)


def batch_norm(fused, average=average_by_library, collect=False):
    def layer(x, training):
        gamma, beta = weight("gamma", 5), weight("beta", 5)
        stored = [statistic("mean", 0), statistic("variance", 0 if average is average_debiased else 1)]

        def normalize(mean, variance):
            if fused:
                return v1.nn.fused_batch_norm(x, gamma, beta, mean, variance, is_training=False)[0]
            return tf.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-3)

        def train():
            if fused:
                y, *measured = v1.nn.fused_batch_norm(x, gamma, beta)
            else:
                measured = tf.nn.moments(x, [0, 1, 2])
                y = normalize(*measured)
            updates = [average(variable, value) for variable, value in zip(stored, measured)]
            if collect:
                v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, tf.group(updates))
            with tf.control_dependencies([] if collect else updates):
                return tf.identity(y)

        return choose(training, train, lambda: normalize(*stored))

    return layer


def computed_before_the_choice(select):
    """Both results exist in either mode, as in old versions of Keras and tf.layers."""

    def layer(x, training):
        stored = [weight("mean", 5), tf.exp(weight("log_variance", 5))]
        results = [
            tf.nn.batch_normalization(x, *pair, None, None, 1e-3) for pair in (tf.nn.moments(x, [0, 1, 2]), stored)
        ]
        return results[1] if training is False else select(training, *results)

    return layer


def select_by_cond(flag, a, b):
    return tf.cond(flag, lambda: a, lambda: b)


def select_by_rows(flag, a, b):
    return tf.squeeze(v1.where(tf.reshape(flag, [1]), tf.expand_dims(a, 0), tf.expand_dims(b, 0)), [0])


def only_in_training(function):
    return lambda x, training: choose(training, lambda: function(x), lambda: x)


def uniform(x):
    return tf.random.uniform(tf.shape(x))


def instance_norm(x, training):
    mean, variance = v1.nn.moments(x, [1, 2], keep_dims=True)
    return tf.nn.batch_normalization(x, mean, variance, weight("beta", 5), weight("gamma", 5), 1e-3)


def fed_dropout(x, training):
    keep = 1.0 if training is False else v1.placeholder(tf.float32, name="keep")
    return v1.nn.dropout(x, rate=1 - keep)


def unscaled_dropout(x, training):
    return x * (tf.floor(0.7 + uniform(x)) if training else 0.7)


def upsample(x, training):
    batch = BATCH if x.shape.is_fully_defined() else tf.shape(x)[0]
    y = tf.nn.conv2d_transpose(x, weight("up", 2, 2, 2, 5), [batch, 16, 16, 2], [1, 2, 2, 1])
    return tf.reshape(y, [batch, 16, 16, 2])


def loop(x, training):
    kernel = weight("step", 1, 1, 5, 5)

    def step(i, y):
        y = tf.nn.conv2d(y, kernel, [1, 1, 1, 1], "SAME")
        return i + 1, tf.cond(i > 0, lambda: tf.tanh(y), lambda: y * 0.5)

    return tf.while_loop(lambda i, y: i < 3, step, [0, x])[1]


def checked(x, training):
    with tf.control_dependencies([v1.assert_less(x, 1e9), v1.assign_add(statistic("calls", 0, 1), [1.0])]):
        return tf.identity(x)


def recurrent(x, training):
    cell = v1.nn.rnn_cell.DropoutWrapper(v1.nn.rnn_cell.LSTMCell(7), *[0.8 if training else 1.0] * 3)
    return v1.nn.dynamic_rnn(cell, tf.reshape(x, [-1, 8, 40]), dtype=tf.float32)[1].h


def slim_norm(**options):
    return lambda x, training: tf.contrib.layers.batch_norm(x, 0.5, scale=True, is_training=training, **options)


def layers_norm(**options):
    return lambda x, training: v1.layers.batch_normalization(x, momentum=0.5, training=training, **options)


def keras_layer(name, *arguments, **options):
    return lambda x, training: getattr(tf.keras.layers, name)(*arguments, **options)(x, training=training)


SWITCHES = {
    "fixed": lambda: True,
    "placeholder": lambda: v1.placeholder(tf.bool, name="mode"),
    "default": lambda: v1.placeholder_with_default(True, [], name="mode"),
    "variable": lambda: tf.identity(v1.get_variable("mode", initializer=True, trainable=False)),
    "constant": lambda: tf.constant(True),
    "negated": lambda: tf.logical_not(v1.placeholder_with_default(False, [], name="testing")),
    "integer": lambda: tf.cast(v1.placeholder(tf.int32, [], name="mode"), tf.bool),
    "compared": lambda: tf.equal(v1.placeholder_with_default("train", []), "train"),
}

LAYERS = {
    "fused": (batch_norm(True), SWITCHES),
    "unfused": (batch_norm(False), ["fixed", "placeholder"]),
    "collected": (batch_norm(True, collect=True), ["fixed"]),
    "debiased": (batch_norm(False, average_debiased, collect=True), ["fixed"]),
    "fused_debiased": (batch_norm(True, average_debiased), ["fixed"]),
    "averaged_by_hand": (batch_norm(False, average_by_hand), ["fixed", "default"]),
    "chosen_by_cond": (computed_before_the_choice(select_by_cond), ["placeholder"]),
    "chosen_by_rows": (computed_before_the_choice(select_by_rows), ["placeholder"]),
    "instance_norm": (instance_norm, ["fixed"]),
    "dropout": (only_in_training(lambda x: v1.nn.dropout(x, rate=0.3)), ["fixed", "placeholder"]),
    "floor_dropout": (only_in_training(lambda x: x / 0.7 * tf.floor(0.7 + uniform(x))), ["fixed"]),
    "scaled_mask": (only_in_training(lambda x: x * (tf.cast(uniform(x) < 0.7, tf.float32) / 0.7)), ["fixed"]),
    "scaled_after": (only_in_training(lambda x: x * tf.cast(uniform(x) > 0.3, tf.float32) / 0.7), ["fixed"]),
    "select_dropout": (only_in_training(lambda x: tf.where(uniform(x) < 0.3, tf.zeros_like(x), x / 0.7)), ["fixed"]),
    "gaussian_noise": (only_in_training(lambda x: x + tf.random.normal(tf.shape(x), stddev=0.1)), ["fixed"]),
    "fed_dropout": (fed_dropout, ["fixed"]),
    "unscaled_dropout": (unscaled_dropout, ["fixed"]),
    "upsample": (upsample, ["fixed"]),
    "loop": (loop, ["fixed"]),
    "checked": (checked, ["fixed"]),
}

LIBRARY_LAYERS = {
    "layers_fused": (layers_norm(), ["fixed", "placeholder"]),
    "layers_unfused": (layers_norm(fused=False), ["fixed", "placeholder"]),
    "layers_other_axis": (layers_norm(axis=1, fused=False), ["fixed"]),
    "layers_renorm": (layers_norm(renorm=True), ["placeholder"]),
    "slim_in_place": (slim_norm(updates_collections=None), ["fixed", "placeholder"]),
    "slim_unfused": (slim_norm(updates_collections=None, fused=False), ["fixed", "placeholder"]),
    "slim_debiased": (slim_norm(zero_debias_moving_mean=True), ["fixed", "placeholder"]),
    "slim_layer_norm": (lambda x, training: tf.contrib.layers.layer_norm(x), ["fixed"]),
    "recurrent": (recurrent, ["fixed"]),
    "alpha_dropout": (keras_layer("AlphaDropout", 0.2), ["fixed", "placeholder"]),
    "gaussian_dropout": (keras_layer("GaussianDropout", 0.2), ["fixed"]),
    "spatial_dropout": (keras_layer("SpatialDropout2D", 0.2), ["fixed"]),
}
