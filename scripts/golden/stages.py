"""The stages before and after simplification."""

from typing import Any

import tensorflow as tf

from golden.case import (
    biased,
    case,
    conv,
    convolve,
    data,
    dense,
    depthwise,
    image,
    learned,
    raw,
    repeat,
    v1,
    weights,
)


def plain_dense() -> tf.Tensor:
    return dense(data(None, 2))


@case("inline_calls simplify stamp_header", reference=lambda: tf.tanh(plain_dense()))
def inference_nested_calls() -> Any:
    return tf.function(lambda x: tf.tanh(tf.function(dense)(x)))(data(None, 2))


@case("remove_dropout", reference=plain_dense)
def inference_dropout() -> Any:
    return tf.nn.dropout(plain_dense(), 0.25)


@case("set_training_switches fold_branches simplify", reference=plain_dense)
def inference_training_switch() -> Any:
    x = plain_dense()
    is_training = v1.placeholder_with_default(True, [], "mode")
    return tf.cond(is_training, lambda: tf.nn.dropout(x, 0.25), lambda: x)


@case("drop_control_edges")
def inference_assertion() -> Any:
    x = plain_dense()
    with tf.control_dependencies([raw.Assert(condition=tf.reduce_max(x) < 100, data=[x])]):
        return tf.tanh(x)


@case("compute_in_float simplify", reference=plain_dense)
def inference_double_weights() -> Any:
    return tf.cast(tf.matmul(tf.cast(data(None, 2), tf.float64), tf.cast(weights(2, 3), tf.float64)), tf.float32)


@case("free_batch_axis")
def inference_fixed_batch() -> Any:
    return dense(tf.reshape(data(4, 2, 2), [4, 4]))


def two_layers() -> tf.Tensor:
    return conv(tf.nn.relu(biased(conv(image(), 3)), "hidden"), 2)


RANGES = {"x": {"min": -2, "max": 2}, "hidden": {"min": 0, "max": 4}}


@case("insert_fake_quant", ranges=RANGES)
def quantize_with_ranges() -> Any:
    return two_layers()


@case("insert_fake_quant lower_eightbit")
def lower_with_run_time_ranges() -> Any:
    return biased(plain_dense())


@case("lower_eightbit make_portable")
def lower_learned_block() -> Any:
    x = learned(image(), -2.0, 2.0)
    y = learned(tf.nn.relu6(biased(convolve(x, learned(weights(1, 1, 2, 2), narrow_range=True)))), 0.0, 6.0)
    y = learned(depthwise(y, learned(weights(2, 2, 2, 1), narrow_range=True), dilations=[1, 2, 2, 1]), -4.3, 5.4)
    return convolve(learned(x + y, -5.9, 7.2), learned(weights(1, 1, 2, 2), narrow_range=True))


@case("lower_classic make_portable")
def classic_learned_block() -> Any:
    x = learned(image(), -2.0, 2.0)
    y = learned(tf.nn.relu6(biased(convolve(x, learned(weights(1, 1, 2, 2), narrow_range=True)))), 0.0, 6.0)
    return depthwise(learned(x + y, -2.1, 5.3), learned(weights(2, 2, 2, 1)), dilations=[1, 2, 2, 1])


@case("lower_classic")
def classic_with_run_time_ranges() -> Any:
    return dense(tf.nn.relu(biased(plain_dense())), 4)


@case("lower_classic")
def classic_declines() -> Any:
    """Sums that could wrap around in Requantize, and weights with a scale for each channel, are finished in float."""
    x = learned(data(None, 2), -2.0, 2.0)
    wrapping = tf.matmul(x, learned(weights(2, 2)), name="wrapping")
    scaled = tf.matmul(x, learned(weights(2, 2), [-1.0, -2.0], [1.0, 2.0], narrow_range=True), name="scaled")
    return learned(wrapping, -0.001, 0.001), learned(scaled, -3.0, 3.0)


@case("simplify insert_fake_quant lower_eightbit make_portable")
def lower_in_loop() -> Any:
    kernel = weights(2, 2)
    return repeat(2, lambda x: tf.tanh(tf.matmul(x, kernel)), data(None, 2))


@case("make_portable")
def portable_attributes() -> Any:
    """Attributes of later versions go where they have no effect, and so do devices and colocations."""
    x = data(None, 2)
    with tf.device("/gpu:0"), v1.colocate_with(x):
        y = raw.MatMul(a=x, b=weights(2, 2), grad_a=True)
    return y * tf.cast(raw.NotEqual(x=x, y=0.0, incompatible_shape_error=False), tf.float32)


@case("make_portable")
def portable_new_ops() -> Any:
    x = raw.QuantizeAndDequantizeV4(input=data(2, 2, 2), input_min=-2.0, input_max=2.0, range_given=True)
    return tf.einsum("bij,bkj->bik", raw.BatchMatMulV3(x=x, y=x, Tout=tf.float32), x)


def suppress(sigma: float) -> Any:
    return raw.NonMaxSuppressionV5(
        boxes=data(6, 4),
        scores=data(6, name="scores"),
        max_output_size=4,
        iou_threshold=0.2,
        score_threshold=-5.0,
        soft_nms_sigma=sigma,
    )


@case("make_portable")
def portable_suppression() -> Any:
    return suppress(0.0)[:2]


@case("make_portable")
def portable_declines() -> Any:
    """Soft suppression and a narrow range have no spelling in TensorFlow 1.14."""
    return raw.QuantizeAndDequantizeV2(input=suppress(0.5)[1], input_min=0.0, input_max=0.0, narrow_range=True)


@case("make_portable")
def portable_dilated_depthwise() -> Any:
    kernel = weights(3, 2, 1, 2)
    return [depthwise(x, kernel, dilations=[1, 2, 3, 1]) for x in (image(1, 7), data(1, None, None, 1, name="open"))]


@case("make_portable")
def portable_strided_depthwise() -> Any:
    kernel = weights(3, 3, 1, 1)
    return (
        depthwise(image(1), kernel, strides=(2, 1)),
        depthwise(data(1, None, None, 1, name="open"), kernel, strides=(2, 3)),
        depthwise(data(1, 8, 9, 1, name="wide"), kernel, strides=(2, 2), dilations=[1, 2, 2, 1]),
    )


@case("make_portable")
def portable_explicit_padding() -> Any:
    amounts = [0, 0, 1, 0, 0, 1, 0, 0]
    x = depthwise(image(1), weights(2, 2, 1, 1), "EXPLICIT", explicit_paddings=amounts)
    return raw.MaxPool(input=x, ksize=[1, 2, 2, 1], strides=[1] * 4, padding="EXPLICIT", explicit_paddings=amounts)


@case("make_portable")
def portable_optimizer_faults() -> Any:
    """A session fails on the first output as it is written here, and aborts on the second."""
    x = image(side=3)
    return biased(x) + weights(1, 3, 1, 1), conv(x) * weights(3, 3) * weights(3)


@case("simplify make_portable")
def portable_onednn_faults() -> Any:
    """oneDNN takes one slope for all channels, and loses a sum that is an output."""
    x = image()
    total = biased(conv(x))
    return tf.maximum(x, x * tf.constant([0.1, 1.5])), total, tf.nn.leaky_relu(total)


@case("make_portable")
def portable_padded_channels() -> Any:
    return conv(tf.pad(image(), [[0, 0], [0, 0], [0, 0], [0, 3]]))


@case("make_portable")
def portable_declines_unknown_filter() -> Any:
    return depthwise(data(1, 20, 20, 1), data(None, 2, 1, 1, name="kernel"), dilations=[1, 2, 2, 1])


@case("simplify make_portable")
def portable_nested_loops() -> Any:
    """The folded weights are new constants, which pass one Enter for each loop."""
    kernel = weights(2, 2)
    return repeat(2, lambda x: repeat(2, lambda y: tf.tanh(tf.matmul(y, kernel) * 0.5), x), data(None, 2))
