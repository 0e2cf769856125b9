"""Cases for record_op_cases.py: layers, images, boxes and audio."""

import numpy as np
import tensorflow as tf

ops = tf.raw_ops


def to_nchw(x):
    return tf.transpose(x, [0, 3, 1, 2])


def nchw(entries):
    return [entries[0], entries[3], entries[1], entries[2]]


def window(c, rank=2, largest=3):
    return [1] + [c.int(1, largest) for _ in range(rank)] + [1]


def padding(c):
    return c.pick("SAME", "VALID")


def images(c, channels=None, least=3):
    return c.reals([c.int(1, 2), c.size(least), c.size(least), channels or c.size()])


def add_convolution(c):
    inputs, outputs = c.shape(2)
    x = images(c, inputs)
    filters = c.reals(window(c)[1:3] + [inputs, outputs])
    strides, mode = window(c), padding(c)
    y = tf.nn.conv2d(x, filters, strides, mode)
    c.close([y, tf.nn.conv2d(x, filters, strides, [[0, 0], [1, 2], [0, 1], [0, 0]])], 1e-4)
    c.close(tf.nn.conv2d(to_nchw(x), filters, nchw(strides), mode, "NCHW"), 1e-4, to_nchw(y))
    c.close(tf.nn.conv2d(x, filters, 1, "SAME", dilations=window(c)), 1e-4)
    c.close(tf.nn.conv2d(images(c, 4), c.reals([2, 2, 2, 6]), strides, mode), 1e-4)
    gradient = c.reals(y.shape)
    back = tf.nn.conv2d_transpose(gradient, filters, tf.shape(x), strides, mode)
    c.close(back, 1e-4)
    turned = ops.Conv2DBackpropInput(
        input_sizes=nchw(x.shape),
        filter=filters,
        out_backprop=to_nchw(gradient),
        strides=nchw(strides),
        padding=mode,
        data_format="NCHW",
    )
    c.close(turned, 1e-4, to_nchw(back))
    volume, filters = c.reals([1, 3, 2, c.size(2), 2]), c.reals(window(c, 3, 2)[1:4] + [2, outputs])
    strides = window(c, 3, 2)
    y = tf.nn.conv3d(volume, filters, strides, mode)
    c.close([y, tf.nn.conv3d_transpose(y, filters, volume.shape, strides, mode)], 1e-4)


def add_depthwise(c):
    x = images(c)
    filters = c.reals(window(c)[1:3] + [x.shape[3], c.int(1, 2)])
    strides, mode = [1] + [c.int(1, 2)] * 2 + [1], padding(c)
    y = ops.DepthwiseConv2dNative(input=x, filter=filters, strides=strides, padding=mode)
    back = ops.DepthwiseConv2dNativeBackpropInput(
        input_sizes=x.shape, filter=filters, out_backprop=y, strides=strides, padding=mode
    )
    c.close([y, back], 1e-4)
    dilated = ops.DepthwiseConv2dNative(
        input=x, filter=filters, strides=[1] * 4, padding="SAME", dilations=[1, 2, 2, 1]
    )
    c.close(dilated, 1e-4, tf.nn.depthwise_conv2d(x, filters, [1] * 4, "SAME", dilations=[2, 2]))
    c.exact(tf.image.extract_patches(x, window(c, 2, 2), window(c), window(c, 2, 2), mode))


def add_pooling(c):
    x = images(c)
    for pool in [tf.nn.max_pool2d, tf.nn.avg_pool2d]:
        size, strides, mode = window(c), window(c), padding(c)
        y = pool(x, size, strides, mode)
        c.close([y, pool(to_nchw(x), nchw(size), nchw(strides), mode, "NCHW")], oracle=[y, to_nchw(y)])
    c.exact(ops.MaxPoolV2(input=x, ksize=window(c), strides=window(c), padding=padding(c)))
    c.exact(tf.nn.max_pool2d(x, 2, 1, [[0, 0], [1, 0], [1, 1], [0, 0]]))
    c.exact(tf.nn.max_pool_with_argmax(x, window(c), window(c), padding(c), include_batch_in_index=c.flag()))
    volume = c.reals([1, 2, 3, c.size(2), 2])
    c.close(
        [pool(volume, window(c, 3, 2), window(c, 3, 2), padding(c)) for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d)]
    )


def add_normalization(c):
    x = images(c, least=2)
    scale, offset, mean = (c.reals(x.shape[3:]) for _ in range(3))
    variance = c.reals(x.shape[3:], 0.1)
    statistics = {"scale": scale, "offset": offset, "mean": mean, "variance": variance}
    c.close(ops.FusedBatchNorm(x=x, is_training=False, **statistics)[0])
    c.close(ops.FusedBatchNormV3(x=to_nchw(x), is_training=False, epsilon=0.1, data_format="NCHW", **statistics)[0])
    c.close(ops.FusedBatchNormV2(x=x, scale=scale, offset=offset, mean=[], variance=[])[:5], 1e-4)
    c.close(ops.FusedBatchNormV3(x=to_nchw(x), exponential_avg_factor=0.25, data_format="NCHW", **statistics)[:3], 1e-4)
    c.close(tf.nn.local_response_normalization(x, c.int(0, 2), 1.5, 0.3, 0.75), 1e-4)


def add_resizing(c):
    x = images(c, 2, least=1)
    for name in ["ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic"]:
        for option in [{}, {"align_corners": True}, {"half_pixel_centers": True}]:
            c.close(getattr(ops, name)(images=x, size=[c.size(), c.size(2)], **option), 1e-4)
    c.close(ops.ResizeArea(images=x, size=c.shape(2)), 1e-4)
    c.close(ops.ResizeBilinear(images=c.ints([1, 2, 2, 1], 0, 255, np.uint8), size=[3, 3]))
    for method in ["lanczos3", "gaussian", "mitchellcubic", "bilinear", "bicubic"]:
        c.close(tf.image.resize(x, c.shape(2), method, antialias=True), 1e-4)
    boxes, owners = c.reals([3, 4], -0.2, 1.2), c.ints([3], 0, x.shape[0] - 1)
    for method in ["bilinear", "nearest"]:
        c.close(tf.image.crop_and_resize(x, boxes, owners, c.shape(2), method, 0.5), 1e-4)


def add_suppression(c):
    count = 4 * c.size(2)
    common = {
        "boxes": c.reals([count, 4], 0, 1),
        "scores": c.reals([count], 0, 1),
        "max_output_size": c.size(3),
        "iou_threshold": 0.2,
    }
    c.exact([ops.NonMaxSuppression(**common), ops.NonMaxSuppressionV2(**common)])
    common["score_threshold"] = 0.3
    c.exact([ops.NonMaxSuppressionV3(**common), ops.NonMaxSuppressionV4(pad_to_max_output_size=c.flag(), **common)])
    c.close([ops.NonMaxSuppressionV5(soft_nms_sigma=sigma, **common) for sigma in (0.0, 0.1)])
    boxes, scores = c.reals([2, 6, c.pick(1, 3), 4], -0.2, 1.2), c.reals([2, 6, 3], 0, 1)
    c.exact(tf.image.combined_non_max_suppression(boxes, scores, 2, c.size(4), 0.2, 0.4, c.flag(), c.flag()))


def add_audio(c):
    wav = tf.audio.encode_wav(c.reals([5, 2], -1, 1), 16000)
    contents = c.data(tf.compat.v1.Session().run(wav, c.feeds), object)
    c.exact([tf.audio.decode_wav(contents), tf.audio.decode_wav(contents, c.int(1, 3), c.int(3, 8))])
    sound = c.reals([90, c.int(1, 2)], -1, 1)
    c.close(ops.AudioSpectrogram(input=sound, window_size=c.int(5, 16), stride=c.int(30, 50)), 1e-4)
    power = ops.AudioSpectrogram(input=sound, window_size=c.int(40, 64), stride=25, magnitude_squared=True)
    limits = {"lower_frequency_limit": c.pick(20, 300), "upper_frequency_limit": c.pick(4000, 7600)}
    c.close(
        ops.Mfcc(
            spectrogram=power,
            sample_rate=16000,
            filterbank_channel_count=c.int(6, 12),
            dct_coefficient_count=5,
            **limits,
        ),
        1e-4,
    )
    length = c.size(4)
    spectrum = ops.RFFT(input=c.reals([2, length + c.int(0, 2)]), fft_length=[length])
    real, imaginary = tf.math.real(spectrum), tf.math.imag(spectrum)
    c.close([real, imaginary, tf.abs(spectrum), tf.signal.irfft(tf.complex(real, imaginary), [length])], 1e-4)
    c.close(tf.math.angle(tf.complex(c.reals([3]), c.reals([3]))))


def add_recurrent_cells(c):
    steps, batch, features, units = c.shape(4)
    state = c.reals([batch, units])
    lstm = {name: c.reals([units]) for name in ("wci", "wcf", "wco")}
    lstm.update(
        cs_prev=c.reals([batch, units], -5, 5),
        h_prev=state,
        w=c.reals([features + units, 4 * units]),
        b=c.reals([4 * units]),
    )
    x, sequence = c.reals([batch, features]), c.reals([steps, batch, features])
    c.close(
        [
            ops.LSTMBlockCell(x=x, **lstm),
            ops.LSTMBlockCell(x=x, use_peephole=True, forget_bias=0.5, cell_clip=-1, **lstm),
        ],
        1e-4,
    )
    c.close(ops.BlockLSTM(seq_len_max=c.int(1, steps), x=sequence, use_peephole=c.flag(), **lstm).h, 1e-4)
    c.close(ops.BlockLSTMV2(seq_len_max=steps, x=sequence, use_peephole=c.flag(), **lstm).h, 1e-4)
    weights = {"w_ru": c.reals([features + units, 2 * units]), "w_c": c.reals([features + units, units])}
    c.close(ops.GRUBlockCell(x=x, h_prev=state, b_ru=c.reals([2 * units]), b_c=c.reals([units]), **weights), 1e-4)
