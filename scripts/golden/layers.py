"""The spellings of convolutions and matrix products."""

from typing import Any, Optional, Sequence

import tensorflow as tf

from golden.case import (
    batch_norm,
    biased,
    case,
    conv,
    convolve,
    data,
    depthwise,
    image,
    learned,
    raw,
    v1,
    weights,
)

NCHW = {"data_format": "NCHW"}


@case("simplify")
def nchw_residual_block() -> Any:
    """One transpose is left at the input and one at the output."""
    x = tf.nn.relu(tf.nn.bias_add(conv(data(None, 2, 5, 4), **NCHW), weights(3), "NCHW"))
    gate = tf.sigmoid(conv(tf.reduce_mean(x, [2, 3], keepdims=True), **NCHW))
    return tf.nn.max_pool2d(x + conv(x, **NCHW) * gate, [2, 1], [2, 1], "SAME", "NCHW")


@case("simplify")
def nchw_attributes() -> Any:
    """Strides, dilations and explicit paddings all follow their axes."""
    padding = [0, 0, 0, 0, 1, 2, 0, 1]
    return raw.Conv2D(
        input=data(None, 1, 7, 6),
        filter=weights(2, 2, 1, 2),
        strides=[1, 1, 1, 2],
        dilations=[1, 1, 2, 1],
        padding="EXPLICIT",
        explicit_paddings=padding,
        **NCHW,
    )


@case("simplify")
def nchw_data_movement() -> Any:
    x = tf.pad(conv(data(None, 2, 4, 5), 4, **NCHW), [[0, 0], [0, 0], [1, 0], [0, 2]])
    left, right = tf.split(x[:, :, 1:, :-1], 2, 1)
    x = tf.concat([right, left], 2) * tf.reshape(data(2, name="gains"), [1, 2, 1, 1])
    return tf.reduce_max(conv(tf.slice(x, [0, 0, 1, 0], [-1, -1, 3, 4]), **NCHW), 2)


@case("simplify")
def nchw_one_dimensional() -> Any:
    x = tf.nn.conv1d(data(None, 2, None), weights(2, 2, 2), 1, "SAME", "NCW")
    return tf.nn.conv1d(tf.nn.relu(x + weights(2, 1)), weights(2, 2, 2), 1, "VALID", "NCW")


@case("to_nhwc")
def nchw_declines_unknown_rank() -> Any:
    return tf.nn.bias_add(v1.placeholder(tf.float32, None, "x"), weights(3), "NCHW")


@case("simplify")
def conv_one_dimensional() -> Any:
    """Bias and activation move next to the convolution, and Squeeze and ExpandDims cancel between layers."""
    x = tf.nn.relu(biased(tf.nn.conv1d(data(None, None, 2), weights(2, 2, 2), 1, "SAME")))
    return tf.nn.conv1d(x, learned(weights(1, 2, 3), [-1.0, -0.5, -2.0], [1.0, 0.5, 2.0]), 1, "SAME")


@case("simplify")
def dilation_static() -> Any:
    return tf.nn.relu6(
        batch_norm(tf.nn.depthwise_conv2d(image(side=7), weights(3, 3, 2, 1), [1] * 4, "SAME", None, [2, 3]))
    )


@case("simplify")
def dilation_run_time_paddings() -> Any:
    return biased(tf.nn.atrous_conv2d(image(1, None), weights(3, 3, 1, 2), 2, "SAME"))


@case("simplify")
def dilation_one_dimensional() -> Any:
    return tf.nn.relu(biased(v1.nn.convolution(data(None, None, 2), weights(2, 2, 2), "VALID", dilation_rate=[3])))


@case("canonical_dilation")
def dilation_declines() -> Any:
    """With padding of its own; cropping more than was padded; and with blocks that differ."""
    batch, none = tf.space_to_batch(image(1), [2, 2], [[0, 0], [0, 0]]), [[0, 0], [0, 0]]
    return (
        tf.batch_to_space(conv(batch, 1, 2), [2, 2], none),
        tf.batch_to_space(conv(batch, 1, 2, "VALID"), [2, 2], [[1, 0], [0, 0]]),
        tf.batch_to_space(conv(batch, 1, 2, "VALID"), [4, 1], none),
    )


@case("canonical_padding")
def padding_as_same() -> Any:
    """Only the first places the windows of SAME: the second pads before, and the third has an unknown size."""
    x, after = image(1), [[0, 0], [0, 1], [0, 1], [0, 0]]
    padded = tf.pad(x, after), tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), tf.pad(data(1, None, 6, 1), after)
    return [conv(each, 1, 3, "VALID", 2) for each in padded]


@case("simplify")
def matmul_transposes() -> Any:
    return tf.matmul(data(2, None), learned(weights(3, 2)), transpose_a=True, transpose_b=True)


@case("simplify")
def matmul_weights_on_the_left() -> Any:
    return tf.matmul(weights(2, 3), tf.nn.relu(tf.matmul(weights(3, 2), data(2, None)) + weights(3, 1)))


@case("simplify")
def matmul_batched() -> Any:
    return tf.nn.relu(biased(raw.BatchMatMulV2(x=data(None, None, 2), y=weights(1, 3, 2), adj_y=True)))


@case("simplify")
def matmul_tensordot() -> Any:
    return tf.nn.relu(biased(tf.tensordot(data(None, 4, 2), weights(2, 3), 1)))


@case("canonical_matmul")
def matmul_declines() -> Any:
    unknown_rank = v1.placeholder(tf.float32, None, "unknown_rank")
    return tf.matmul(data(2, 3, 2), weights(2, 2, 2)), raw.BatchMatMulV2(x=unknown_rank, y=weights(4, 2))


@case("simplify")
def matmul_declines_ranges_by_input_channel() -> Any:
    return tf.matmul(data(None, 2), learned(weights(3, 2), [-1.0, -0.5], [1.0, 0.5]), transpose_b=True)


@case("simplify")
def einsum_attention() -> Any:
    x = data(None, 3, 2)
    query, key = (tf.einsum("abc,cde->abde", x, weights(2, 2, 2)) + weights(2, 2) for _ in range(2))
    scores = tf.nn.softmax(tf.einsum("aecd,abcd->acbe", key, query * 0.5))
    return tf.einsum("abcd,cde->abe", tf.einsum("acbe,aecd->abcd", scores, key), weights(2, 2, 2))


@case("expand_einsum")
def einsum_forms() -> Any:
    """An ellipsis that broadcasts, an axis that is summed alone, one operand, an outer product, and a diagonal."""
    a, b = data(None, 1, 2, 3, name="a"), data(2, 3, 3, name="b")
    return (
        tf.einsum("...ij,...jk->...ki", a, b),
        tf.einsum("nmij,ikl->nk", a, b),
        tf.einsum("ijk->ki", b),
        tf.einsum("...ij,...kl->...ijkl", a, b),
        tf.einsum("ijj->ij", b),
    )


@case("simplify")
def grouped_conv() -> Any:
    return tf.nn.relu(batch_norm(convolve(image(4), weights(1, 1, 2, 4))))


@case("simplify")
def grouped_conv_as_depthwise() -> Any:
    return biased(convolve(image(2), weights(2, 1, 1, 4)))


def transposed(
    x: tf.Tensor, kernel: tf.Tensor, size: Sequence[Any], strides: Sequence[int], padding: str, rate: int = 1
) -> tf.Tensor:
    sizes = tf.stack([tf.shape(x)[0], *size, kernel.shape[2]])
    return raw.Conv2DBackpropInput(
        input_sizes=sizes,
        filter=kernel,
        out_backprop=x,
        strides=[1, *strides, 1],
        padding=padding,
        dilations=[1, rate, rate, 1],
        name="upsample",
    )


def small(side: Optional[int] = 3) -> tf.Tensor:
    return image(2, side)


@case("simplify")
def transposed_conv_same() -> Any:
    return tf.nn.relu(batch_norm(transposed(small(), weights(3, 4, 1, 2), [6, 5], [2, 2], "SAME")))


@case("simplify")
def transposed_conv_valid() -> Any:
    """The result reaches past the last tap, and the weights keep their learned grid."""
    return transposed(small(), learned(weights(3, 2, 1, 2)), [11, 8], [3, 3], "VALID")


@case("simplify")
def transposed_conv_unknown_size() -> Any:
    x = small(None)
    height, width = tf.shape(x)[1], tf.shape(x)[2]
    return (
        biased(transposed(x, weights(3, 3, 1, 2), [2 * height, 2 * width - 1], [2, 2], "SAME")),
        transposed(x, weights(2, 2, 1, 2), [3 * height + 1, 2 * width], [3, 2], "VALID"),
    )


@case("simplify")
def transposed_conv_along_one_axis() -> Any:
    return biased(transposed(data(None, 3, 1, 2), weights(7, 1, 1, 2), [12, 1], [4, 1], "SAME"))


@case("simplify")
def transposed_conv_dilated() -> Any:
    x, kernel = small(), weights(2, 3, 1, 2)
    return transposed(x, kernel, [3, 3], [1, 1], "SAME", rate=3), transposed(x, kernel, [5, 7], [1, 1], "VALID", rate=2)


@case("simplify")
def transposed_conv_nchw() -> Any:
    return v1.nn.conv2d_transpose(data(1, 2, 3, 2), weights(2, 2, 1, 2), [1, 1, 6, 4], [1, 1, 2, 2], **NCHW)


@case("expand_transposed_conv")
def transposed_conv_declines() -> Any:
    x = small()
    return (
        transposed(x, data(2, 2, 1, 2, name="kernel"), [6, 6], [2, 2], "SAME"),
        transposed(x, weights(2, 2, 1, 2), [6, 6], [2, 2], "SAME", rate=2),
    )


@case("simplify")
def clamp_before_depth_to_space() -> Any:
    """The clamp passes the maximum but not the average."""
    x = image()
    pooled = tf.nn.max_pool2d(tf.nn.depth_to_space(depthwise(x, weights(1, 1, 2, 2)), 2), 2, 2, "SAME")
    return tf.nn.relu(pooled), tf.nn.relu(tf.nn.avg_pool2d(conv(x), 2, 2, "SAME"))
