"""BatchNorm and other affine steps."""

from typing import Any

import tensorflow as tf

from golden.case import (
    batch_norm,
    biased,
    case,
    conv,
    convolve,
    data,
    dense,
    depthwise,
    image,
    learned,
    numbers,
    raw,
    v1,
    weights,
)


@case("fold_batch_norm")
def norm_after_conv() -> Any:
    return tf.nn.relu(batch_norm(biased(conv(image(), size=2)), op=raw.FusedBatchNorm))


@case("fold_batch_norm")
def norm_after_depthwise_with_multiplier() -> Any:
    return batch_norm(depthwise(image(), weights(2, 1, 2, 2)), op=raw.FusedBatchNormV2)


@case("fold_constants fold_batch_norm")
def norm_as_arithmetic() -> Any:
    variance = numbers(3, low=0.5, high=2)
    return tf.nn.batch_normalization(dense(data(None, 2)), weights(3), variance, weights(3), weights(3), 0.001)


def as_global_normalization(graph: v1.GraphDef) -> None:
    graph.versions.producer = 8
    norm = next(node for node in graph.node if node.name == "norm")
    norm.op = "BatchNormWithGlobalNormalization"
    norm.input[1:] = ["mean", "variance", "beta", "gamma"]
    del norm.attr["epsilon"], norm.attr["is_training"]
    norm.attr["variance_epsilon"].f = 0.001
    norm.attr["scale_after_normalization"].b = False


@case("fold_batch_norm", edit=as_global_normalization)
def norm_global_without_gamma() -> Any:
    return batch_norm(conv(image()), op=raw.FusedBatchNorm)


@case("fold_batch_norm")
def norm_chain_of_steps() -> Any:
    """The position embedding at the end is not per channel, and stays."""
    return (-(weights(1, 3) - conv(image(side=2)) / weights(3)) * 0.5 - 2) + weights(2, 2, 3)


@case("fold_batch_norm")
def norm_shared_weights() -> Any:
    x, kernel = image(), weights(1, 1, 2, 3)
    return batch_norm(convolve(x, kernel)), batch_norm(convolve(tf.tanh(x), kernel))


@case("fold_batch_norm")
def norm_after_batch_to_space() -> Any:
    return batch_norm(tf.nn.atrous_conv2d(image(), weights(2, 2, 2, 2), 2, "SAME"))


@case("fold_batch_norm")
def norm_after_max_pool() -> Any:
    """A negative scale would turn the maximum into a minimum, so the second stays."""
    x = image()
    return [batch_norm(tf.nn.max_pool2d(conv(x, 2), 2, 2, "SAME"), gamma) for gamma in ([1.0, 2.0], [1.0, -2.0])]


@case("fold_batch_norm")
def norm_after_reshape() -> Any:
    """The first bias spans two axes that together are the channels. The second runs across the layer's rows."""
    x = data(2, 2)
    return tf.reshape(dense(x, 4), [2, 2, 2]) + weights(2, 2), tf.reshape(dense(x, 3), [3, 2]) * weights(2)


@case("simplify")
def norm_after_transposed_weights() -> Any:
    return tf.matmul(data(None, 3), weights(3, 3), transpose_b=True) * weights(3) + weights(3)


@case("simplify")
def norm_nchw_with_width_equal_to_channels() -> Any:
    """The last product runs along the width."""
    x = batch_norm(conv(data(None, 2, 3, 3), data_format="NCHW"), data_format="NCHW")
    return x * weights(3, 1, 1) * weights(3)


@case("fold_batch_norm")
def norm_after_learned_weights() -> Any:
    """The grid is scaled, mirrored, and kept for a channel of zeros."""
    return batch_norm(convolve(image(), learned(weights(1, 1, 2, 3), -0.5, 0.8, num_bits=4)), [0.5, -2.0, 0.0])


@case("fold_batch_norm")
def norm_after_learned_depthwise() -> Any:
    kernel = learned(weights(2, 1, 2, 2), [-1.0, -0.5], [1.0, 0.5], narrow_range=True)
    return batch_norm(depthwise(image(), kernel))


@case("fold_constants fold_batch_norm")
def norm_already_in_learned_weights() -> Any:
    """Training scales the weights and divides the result again, so only a bias is left."""
    gamma = numbers(3)
    product = convolve(image(), learned(weights(1, 1, 2, 3) * gamma)) / gamma
    return raw.FusedBatchNormV3(
        x=product, scale=gamma, offset=weights(3), mean=weights(3), variance=[0.75] * 3, epsilon=0.25, is_training=False
    )[0]


@case("fold_batch_norm")
def norm_declines_shared_output() -> Any:
    x = conv(image())
    return batch_norm(x) + x


@case("fold_batch_norm")
def norm_declines_batch_statistics() -> Any:
    return batch_norm(conv(image()), is_training=True)


@case("fold_batch_norm")
def norm_declines_variable_parameters() -> Any:
    x = image()
    return batch_norm(conv(x), data(3, name="gamma")), batch_norm(convolve(x, data(1, 1, 2, 3, name="kernel")))


@case("fold_batch_norm")
def norm_declines_other_layouts() -> Any:
    rows = tf.matmul(data(None, 3, name="rows"), weights(3, 3), transpose_b=True) * weights(3)
    return rows, batch_norm(conv(data(None, 2, 3, 3), data_format="NCHW"), data_format="NCHW")


@case("simplify")
def norm_after_concat() -> Any:
    x = image()
    return tf.nn.relu(batch_norm(tf.concat([conv(x, 2), biased(conv(x, 1))], -1)))


@case("canonical_affine")
def affine_without_layer() -> Any:
    x = image()
    return batch_norm(x), (x - weights(1, 1, 1, 2)) / weights(2) * 2, weights(2) + x


@case("simplify")
def absorb_into_valid_conv() -> Any:
    return biased(conv(batch_norm(tf.nn.relu(conv(image()))), 2, 2, "VALID"))


@case("simplify")
def absorb_into_depthwise() -> Any:
    return depthwise(batch_norm(tf.nn.relu(conv(image(), 2))), weights(2, 1, 2, 2), "VALID")


@case("simplify")
def absorb_across_flatten() -> Any:
    x = batch_norm(tf.nn.relu(conv(image(side=4), 2)), [0.5, 2.0])
    return dense(tf.reshape(tf.nn.max_pool2d(x, 2, 2, "SAME"), [-1, 8]), 2)


@case("simplify")
def absorb_declines_padding() -> Any:
    """A scale alone moves into a layer that pads; an offset does not."""
    x = tf.nn.relu(conv(image(), 2))
    return conv(batch_norm(x), 1, 3), conv(x * weights(2), 1, 3)


@case("simplify")
def absorb_declines_input_normalization() -> Any:
    return conv(image() * 2.0 - 1.0)


@case("simplify")
def absorb_declines_learned_weights() -> Any:
    return convolve(batch_norm(tf.nn.relu(conv(image()))), learned(weights(1, 1, 3, 2)))


@case("simplify")
def variance_with_correction() -> Any:
    return tf.nn.moments(data(None, 6), [-1], keepdims=True)[1]


@case("simplify")
def absorb_from_layer_norm() -> Any:
    x = dense(data(None, 2), 4)
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return dense(tf.nn.batch_normalization(x, mean, variance, weights(4), weights(4), 0.001), 2)
