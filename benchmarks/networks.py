"""The benchmark's networks, with random weights."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers


def conv(x: Any, channels: int, size: Any = 1, **options: Any) -> Any:
    x = layers.Conv2D(channels, size, padding="same", use_bias=False, **options)(x)
    return layers.ReLU(6.0)(layers.BatchNormalization()(x))


def separable(x: Any, channels: int, **options: Any) -> Any:
    x = layers.DepthwiseConv2D(3, padding="same", use_bias=False, **options)(x)
    return conv(layers.ReLU(6.0)(layers.BatchNormalization()(x)), channels)


def ssd() -> keras.Model:
    """MobileNet v1 at 300x300 with box and class heads on six feature maps."""
    body = keras.applications.MobileNet(input_shape=(300, 300, 3), include_top=False, weights=None)
    maps = [body.get_layer("conv_pw_11_relu").output, body.output]
    for channels in (512, 256, 256, 128):
        maps.append(conv(conv(maps[-1], channels // 2), channels, 3, strides=2))
    heads = [[layers.Reshape((-1, width))(layers.Conv2D(6 * width, 1)(x)) for x in maps] for width in (4, 21)]
    return keras.Model(body.input, [layers.Concatenate(axis=1)(head) for head in heads])


def deeplab() -> keras.Model:
    """MobileNet v2 at 257x257, dilated after a stride of 16, with an atrous pyramid."""
    body = keras.applications.MobileNetV2(input_shape=(257, 257, 3), include_top=False, weights=None)
    x = body.get_layer("block_12_add").output
    for channels in (160, 160, 320):
        x = separable(conv(x, 6 * x.shape[-1]), channels, dilation_rate=2)
    x = layers.Concatenate()([conv(x, 256)] + [conv(x, 128, 3, dilation_rate=rate) for rate in (3, 6)])
    return keras.Model(body.input, layers.Conv2D(21, 1)(conv(x, 256)))


def classifier(shape: tuple[int, ...], stem: Callable[[Any], Any], blocks: list[tuple[int, int]]) -> keras.Model:
    inputs = keras.Input(shape)
    x = stem(inputs)
    for channels, stride in blocks:
        x = separable(x, channels, strides=stride)
    return keras.Model(inputs, layers.Dense(12)(layers.GlobalAveragePooling2D()(x)))


def transformer() -> keras.Model:
    """Four encoder blocks on 128 tokens of width 256."""
    x = inputs = keras.Input((128, 256))
    for _ in range(4):
        query, key, value = (layers.Dense(256)(x) for _ in range(3))
        weights = layers.Softmax()(keras.ops.matmul(query, keras.ops.transpose(key, (0, 2, 1))) / 16)
        x = layers.LayerNormalization()(x + layers.Dense(256)(keras.ops.matmul(weights, value)))
        x = layers.LayerNormalization()(x + layers.Dense(256)(layers.Dense(1024, activation="relu")(x)))
    return keras.Model(inputs, x)


BUILDERS: dict[str, Callable[[], keras.Model]] = {
    "mobilenet_v1": lambda: keras.applications.MobileNet(weights=None),
    "mobilenet_v2": lambda: keras.applications.MobileNetV2(weights=None),
    "mobilenet_v3_large": lambda: keras.applications.MobileNetV3Large(
        (224, 224, 3), weights=None, include_preprocessing=False
    ),
    "resnet50": lambda: keras.applications.ResNet50(weights=None),
    "inception_v3": lambda: keras.applications.InceptionV3(weights=None),
    "ssd": ssd,
    "deeplab": deeplab,
    "keyword": lambda: classifier((49, 10, 1), lambda x: conv(x, 172, (10, 4), strides=2), [(172, 1)] * 4),
    "transformer": transformer,
    "odd_channels": lambda: classifier(
        (161, 161, 3), lambda x: conv(x, 19, 3, strides=2), [(37, 1), (75, 2), (75, 1), (141, 2), (141, 1), (283, 2)]
    ),
}


def build(name: str) -> tuple[keras.Model, np.ndarray]:
    """Returns the model and samples. BatchNorm takes its statistics from them, so that no activation dies out."""
    keras.utils.set_random_seed(0)
    model = BUILDERS[name]()
    samples = np.random.default_rng(0).uniform(-1, 1, (8, *model.input_shape[1:])).astype(np.float32)
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(samples, training=True)
    return model, samples
