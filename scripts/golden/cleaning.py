"""Identities, constants, duplicates, activations and control flow."""

from typing import Any

import numpy as np
import tensorflow as tf

from golden.case import biased, case, conv, data, dense, image, learned, numbers, raw, repeat, v1, weights


@case("remove_identity")
def identity_chain() -> Any:
    """Every spelling of the identity goes, and the output keeps its name."""
    x = raw.Snapshot(input=tf.stop_gradient(tf.identity(data(None, 3))))
    a, b = tf.identity_n([tf.debugging.check_numerics(x, "x"), tf.tanh(x)])
    return a - b


@case("remove_identity")
def identity_in_disguise() -> Any:
    """Casts, reshapes, slices, pools and arithmetic that change nothing."""
    x = tf.reshape(raw.Cast(x=image(), DstT=tf.float32), [-1, 6, 6, 2])
    x = tf.slice(tf.pad(tf.transpose(x, [0, 1, 2, 3]), [[0, 0]] * 4), [0] * 4, [-1, 6, -1, 2])
    return tf.tanh(tf.nn.max_pool2d(tf.tile(x, [1] * 4), 1, 1, "SAME") * 1.0 + tf.zeros([2]))


@case("remove_identity")
def identity_lookalikes() -> Any:
    """A reversal, a product that broadcasts and a reshape with two open sizes all change something."""
    x, open_sizes = data(2, 1), data(None, None, name="open")
    return x[::-1], x * tf.ones([3]), tf.reshape(open_sizes, tf.reverse(tf.shape(open_sizes), [0]))


@case("remove_identity")
def identity_after_switch() -> Any:
    """The reader moves to port 1 of the Switch; the identities that anchor constants to a branch stay."""
    x, flag = data(3), data(name="flag", dtype=tf.bool)
    return tf.cond(flag, lambda: tf.tanh(tf.identity(x)), lambda: tf.ones([3]))


@case("remove_identity")
def identity_that_waits() -> Any:
    x = data(3)
    with tf.control_dependencies([raw.Assert(condition=tf.reduce_max(x) < 100, data=[x])]):
        return tf.identity(x, "checked")


@case("prune_control_edges")
def control_edges() -> Any:
    """Waiting for a constant changes nothing; waiting for an assertion does."""
    x = data(3)
    with tf.control_dependencies([tf.group(weights(3)), raw.Assert(condition=tf.reduce_max(x) < 100, data=[x])]):
        return tf.tanh(x)


@case("fold_constants")
def fold_arithmetic() -> Any:
    first, second = tf.split(tf.math.rsqrt(tf.square(weights(6)) + 1), 2)
    return data(None, 3) * first + second


@case("fold_constants")
def fold_shapes() -> Any:
    """The batch is free, so it becomes -1; the other sizes are known."""
    x = image()
    shape = tf.shape(x)
    return tf.reshape(x, [shape[0], shape[1] * shape[2], shape[3]]) / tf.cast(shape[1], tf.float32)


@case("fold_constants")
def fold_flatten() -> Any:
    """The second target starts with the batch of another tensor, which need not be the same."""
    x, other = image(), data(None, name="other")
    return tf.reshape(x, [tf.shape(x)[0], -1, 4]), tf.reshape(x, [tf.shape(other)[0], -1])


@case("fold_constants")
def fold_keeps_learned_quantizer() -> Any:
    return tf.matmul(data(None, 2), tf.transpose(learned(weights(3, 2) * 0.5)))


@case("fold_constants")
def fold_declines_growth() -> Any:
    return tf.reduce_mean(data(1, 1) * tf.tile(weights(1, 2), [300, 300]))


@case("fold_constants")
def fold_declines_failure_in_dead_branch() -> Any:
    """The index is out of range, but that branch never runs."""
    x = data(1)
    return tf.cond(x[0] > 100, lambda: x + tf.gather(weights(2), 5), lambda: -x)


@case("simplify")
def fold_weight_only_quantized() -> Any:
    codes = tf.constant(np.array([[0, 40, 255], [128, 77, 200]], np.uint8), tf.quint8, name="codes")
    return tf.matmul(data(None, 2), raw.Dequantize(input=codes, min_range=-1.0, max_range=1.5, mode="MIN_FIRST"))


@case("merge_duplicates")
def duplicates() -> Any:
    """The two products are one; the two LeakyRelu nodes differ in an attribute."""
    x = data(3)
    return tf.nn.leaky_relu(x * 2.0, 0.125) + tf.nn.leaky_relu(x * 2.0, 0.25)


@case("merge_reshapes")
def reshape_pairs() -> Any:
    x = data(None, 1, None, 2)
    return tf.tanh(tf.expand_dims(tf.squeeze(x, 1), 1)), tf.reshape(tf.expand_dims(x, 0), [-1, 2])


@case("canonical_clamps")
def clamps() -> Any:
    """The last has no canonical op, since it is open on one side."""
    x = data(None, 8) * 5
    return (
        tf.clip_by_value(x, 0.0, 6.0),
        tf.minimum(6.0, tf.nn.relu(x)),
        tf.maximum(x, 0.0),
        tf.clip_by_value(x, -1.0, 1.0),
        tf.maximum(x, 0.5),
    )


@case("canonical_leaky_relu")
def leaky_relu_spellings() -> Any:
    x = data(None, 3)
    return tf.maximum(0.25 * x, x), tf.nn.relu(x) - 0.25 * tf.nn.relu(-x), 0.625 * x + 0.375 * tf.abs(x)


@case("canonical_leaky_relu")
def parametric_relu_spellings() -> Any:
    """A single slope above 1 is no LeakyRelu in TensorFlow 1.14."""
    x, alpha = data(None, 3), numbers(3)
    return (
        tf.nn.relu(x) + alpha * (x - tf.abs(x)) * 0.5,
        tf.where(x > 0, x, x * alpha),
        tf.nn.relu(x) + tf.nn.relu(-x) * -alpha,
        tf.minimum(x, 2 * x),
    )


@case("canonical_fake_quant")
def quantize_and_dequantize() -> Any:
    x = data(None, 4)
    return (
        raw.QuantizeAndDequantizeV2(input=x, input_min=-0.7, input_max=1.3, range_given=True),
        raw.QuantizeAndDequantizeV3(input=x, input_min=0.0, input_max=1.3, num_bits=4, signed_input=False),
        raw.QuantizeAndDequantizeV4(input=x, input_min=-1.3, input_max=0.7, range_given=True, narrow_range=True),
    )


@case("simplify")
def quantize_and_dequantize_weights() -> Any:
    """Ranges come from the weights, along an axis that the transpose makes the output channels."""
    kernel = raw.QuantizeAndDequantizeV2(
        input=weights(3, 2), input_min=[0.0] * 3, input_max=[0.0] * 3, axis=0, narrow_range=True
    )
    return tf.matmul(data(None, 2), kernel, transpose_b=True)


@case("canonical_fake_quant")
def quantize_and_dequantize_declines() -> Any:
    x = data(None, 4)
    return (
        raw.QuantizeAndDequantizeV2(input=x, input_min=0.0, input_max=0.0),
        raw.QuantizeAndDequantizeV2(input=x, input_min=-1.0, input_max=1.0, range_given=True, num_bits=20),
    )


@case("simplify")
def constants_in_loop() -> Any:
    """Weights enter the loop from outside and the bias is made inside; both end up as plain constants."""
    kernel = learned(weights(2, 2))
    return repeat(3, lambda x: tf.tanh(tf.matmul(x, kernel) + weights(2, name="b")), data(None, 2))


@case("simplify")
def constants_as_loop_variables() -> Any:
    """A lowered functional loop carries its weights from one iteration to the next."""
    start = (0, data(None, 2), weights(2, 2))
    return tf.while_loop(lambda i, *_: i < 3, lambda i, x, w: (i + 1, tf.matmul(x, w) * 0.5, w), start)[1]


@case("simplify")
def constants_in_branches() -> Any:
    """The layer's constants leave their branch. The constant that is a branch's result cannot."""
    x, kernel = data(1, 2), weights(2, 3)
    return tf.cond(
        data(name="flag", dtype=tf.bool), lambda: biased(tf.matmul(x, kernel)) * 2, lambda: weights(1, 3) + 1
    )


@case("simplify")
def constant_anchors_reader() -> Any:
    """Nothing but the constant keeps the sum from running after the last iteration, so the sum takes its place."""
    x = data(2)
    return repeat(2, lambda _: x + weights(2), x)


@case("hoist_constants")
def constant_declines_to_leave_branch() -> Any:
    x = data(2)
    sides = raw.Switch(data=weights(2), pred=data(name="flag", dtype=tf.bool))
    return raw.Merge(inputs=[x + sides[0], x * sides[1]])[0]


@case("simplify")
def shape_in_branch() -> Any:
    """A known size that is a branch's result must stay dead when the other branch is taken."""
    x = data(None, 3)
    size = tf.cond(data(name="flag", dtype=tf.bool), lambda: tf.shape(x)[1] * 2, lambda: tf.shape(x)[0])
    return x * tf.cast(size, tf.float32)


@case("simplify")
def hard_swish_stays_whole() -> Any:
    x = biased(conv(image()))
    return conv(x * tf.nn.relu6(x + 3) * (1 / 6))


@case("simplify")
def layer_norm_stays() -> Any:
    """Keras spells layer norm as a BatchNorm in training mode, which has no moving statistics to fold."""
    x = tf.reshape(dense(data(2, 2), 4), [1, 2, 4, 1])
    return v1.nn.fused_batch_norm(x, tf.ones([2]), tf.zeros([2]), data_format="NCHW")[0]
