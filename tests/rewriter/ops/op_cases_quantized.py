"""Cases for record_op_cases.py: simulated quantization and arithmetic on codes."""

import numpy as np
import tensorflow as tf

ops = tf.raw_ops


def codes(c, shape=None, dtype=tf.quint8):
    storage = {tf.quint8: np.uint8, tf.qint8: np.int8, tf.qint32: np.int32}[dtype]
    limits = np.iinfo(storage)
    return tf.bitcast(c.ints(shape, limits.min, limits.max, storage), dtype)


def real_range(c):
    size = 10 ** c.rng.uniform(-1, 1)
    return float(-size * c.rng.uniform() * c.pick(0, 1, 1)), float(size * c.rng.uniform(0.1, 1))


def code_range(c):
    """In code units, as the eightbit target writes them."""
    zero = c.int(0, 255)
    return float(-zero), float(255 - zero)


def add_fake_quant(c):
    low, high = real_range(c)
    x = c.reals([8, 2], 1.2 * low - 0.1, 1.2 * high)
    for bits, narrow in [(8, False), (c.int(2, 7), True)]:
        c.exact(tf.quantization.fake_quant_with_min_max_args(x, low, high, bits, narrow))
        c.exact(tf.quantization.fake_quant_with_min_max_vars(x, low, high, bits, narrow))
        c.exact(tf.quantization.fake_quant_with_min_max_vars_per_channel(x, [low, -1], [high, 0.5], bits, narrow))
    c.exact(tf.quantization.fake_quant_with_min_max_vars(x, 0.0, 0.0))
    c.exact(tf.quantization.fake_quant_with_min_max_vars(c.reals([8], -1, 3), -0.5, 2.5, 4))
    common = {"input": x, "input_min": low, "input_max": high}
    c.close(ops.QuantizeAndDequantizeV2(range_given=True, signed_input=c.flag(), narrow_range=c.flag(), **common), 1e-6)
    c.close(ops.QuantizeAndDequantizeV3(num_bits=4, range_given=c.flag(), **common), 1e-6)
    c.close(ops.QuantizeAndDequantizeV4(range_given=True, round_mode="HALF_UP", **common), 1e-6)
    c.close(ops.QuantizeAndDequantizeV4(input=x, input_min=[0.0, 0.0], input_max=[0.0, 0.0], axis=1), 1e-6)


def add_conversion(c):
    for mode in ["MIN_COMBINED", "MIN_FIRST", "SCALED"]:
        for dtype in [tf.quint8, tf.qint8]:
            low, high = real_range(c)
            c.exact(
                ops.QuantizeV2(
                    input=c.reals([12], 1.2 * low, 1.2 * high), min_range=low, max_range=high, T=dtype, mode=mode
                )
            )
            c.close(tf.quantization.dequantize(codes(c, [6], dtype), low, high, mode), 2e-6)
    per_axis = {"min_range": [-1.0, -3.0], "max_range": [2.0, 0.5], "mode": "SCALED", "axis": 1, "narrow_range": True}
    c.exact(ops.QuantizeV2(input=c.reals([2, 2, 3]), T=tf.qint8, **per_axis))
    c.close(ops.Dequantize(input=codes(c, [2, 2, 3], tf.qint8), **per_axis), 2e-6)
    c.close(tf.quantization.dequantize(codes(c, [6], tf.qint32), -3.0, 3.0, "MIN_FIRST"), 2e-6)
    c.exact(ops.QuantizeV2(input=c.reals([4], 0, 0.01), min_range=0.001, max_range=0.002, T=tf.quint8))
    low, high = code_range(c)
    c.exact(ops.QuantizeV2(input=tf.math.rint(c.reals([9], -300, 300)), min_range=low, max_range=high, T=tf.quint8))
    c.exact(tf.quantization.dequantize(codes(c), low * 77 / 128, high * 77 / 128))
    c.exact([tf.cast(codes(c), tf.int32), tf.cast(codes(c, None, tf.qint32), tf.float32)])
    c.exact(tf.gather(codes(c, [5]), c.ints([4], 0, 4)))


def add_layers(c):
    for make_range in [code_range, real_range]:
        channels, stride = c.size(), c.int(1, 4)
        x = codes(c, [c.int(1, 2), c.size(5), c.size(5), channels])
        filters = codes(c, [c.int(1, 3), c.int(1, 3), channels, 2])
        c.exact(
            ops.QuantizedConv2D(
                input=x,
                filter=filters,
                strides=[1, stride, stride, 1],
                padding=c.pick("SAME", "VALID"),
                **dict(zip(["min_input", "max_input", "min_filter", "max_filter"], make_range(c) + make_range(c))),
            )
        )
        ranges = dict(zip(["min_a", "max_a", "min_b", "max_b"], make_range(c) + make_range(c)))
        c.exact(ops.QuantizedMatMul(a=codes(c, [2, channels]), b=codes(c, [3, channels]), transpose_b=True, **ranges))
    # A sum beyond 2^24, which no float holds.
    row = tf.bitcast(tf.fill([1, 999], c.data(255, np.uint8)), tf.quint8)
    c.exact(ops.QuantizedMatMul(a=row, b=row, transpose_b=True, min_a=0.0, max_a=255.0, min_b=0.0, max_b=255.0))
    window = {"ksize": [1, 3, 2, 1], "strides": [1, 2, c.int(1, 2), 1], "padding": c.pick("SAME", "VALID")}
    for pool in [ops.QuantizedMaxPool, ops.QuantizedAvgPool]:
        c.exact(pool(input=x, min_input=-1.0, max_input=2.0, **window))


def add_classic_arithmetic(c):
    a, b, vector = codes(c, [2, 4]), codes(c, [2, 4]), codes(c, [4])
    first, second = real_range(c), real_range(c)
    ranges = dict(zip(["min_x", "max_x", "min_y", "max_y"], first + second))
    for other in [b, vector, codes(c, [])]:
        c.exact([ops.QuantizedAdd(x=a, y=other, **ranges), ops.QuantizedMul(x=a, y=other, **ranges)])
    ranges = dict(zip(["min_input", "max_input", "min_bias", "max_bias"], first + second))
    total = ops.QuantizedBiasAdd(input=a, bias=vector, out_type=tf.qint32, **ranges)
    wide = dict(zip(["input", "input_min", "input_max"], total))
    low, high = ops.RequantizationRange(**wide)
    c.exact([total, low, high])
    c.exact(ops.Requantize(requested_output_min=low, requested_output_max=tf.abs(high), out_type=tf.quint8, **wide))
    for relu in [ops.QuantizedRelu, ops.QuantizedRelu6]:
        c.exact(relu(features=a, min_features=-4.0, max_features=c.pick(5.0, 9.0)))
    c.exact(ops.QuantizedReshape(tensor=a, shape=[-1], input_min=first[0], input_max=first[1]))
    c.exact(
        ops.QuantizedConcat(
            concat_dim=c.int(0, 1), values=[a, b], input_mins=[first[0], second[0]], input_maxes=[first[1], second[1]]
        )
    )
    image = codes(c, [1, 2, 2, 4])
    resized = ops.QuantizedResizeBilinear(images=image, size=[4, 4], min=0.0, max=255.0)
    # TensorFlow truncates where we round; the offset makes the relative tolerance a little over one code.
    c.close(tf.cast(resized[0], tf.float32) + 1e4, 1.1e-4)
    bounds = {
        f"{name}_{end}": value
        for name in ("t", "m", "v", "beta", "gamma")
        for end, value in (("min", 0.0), ("max", 2.0))
    }
    vectors = {name: codes(c, [4]) for name in ("m", "v", "beta", "gamma")}
    c.exact(
        ops.QuantizedBatchNormWithGlobalNormalization(
            t=image, out_type=tf.qint32, variance_epsilon=0.1, scale_after_normalization=c.flag(), **vectors, **bounds
        )
    )
