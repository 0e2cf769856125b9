"""How a case is declared, and the pieces that cases are built from."""

import dataclasses
from typing import Any, Callable, List, Optional, Sequence

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
raw = tf.raw_ops
Build = Callable[[], Any]


@dataclasses.dataclass
class Case:
    pipeline: str
    build: Build
    # Builds the graph that defines the right answer, where the input does not.
    reference: Optional[Build] = None
    # The contents of ranges.json.
    ranges: Optional[dict] = None
    # Changes the finished graph into one that TensorFlow 2 would not build.
    edit: Optional[Callable[[tf.compat.v1.GraphDef], None]] = None


CASES: List[Case] = []
RANDOM = np.random.RandomState()


def case(pipeline: str, **options: Any) -> Callable[[Build], Build]:
    """The function's name is the case's folder, its docstring the comment, and what it returns the outputs."""

    def declare(build: Build) -> Build:
        CASES.append(Case(pipeline, build, **options))
        return build

    return declare


def data(*shape: Optional[int], name: str = "x", dtype: tf.DType = tf.float32) -> tf.Tensor:
    return v1.placeholder(dtype, shape, name)


def image(channels: int = 2, side: Optional[int] = 6) -> tf.Tensor:
    return data(None, side, side, channels)


def numbers(*shape: int, low: float = -1, high: float = 1) -> np.ndarray:
    """Odd multiples of 1/32, which are short as text and never zero."""
    return ((2 * RANDOM.randint(int(low * 16), int(high * 16), shape) + 1) / 32).astype("f")


def weights(*shape: int, name: str = "w") -> tf.Tensor:
    return tf.constant(numbers(*shape), name=name)


def conv(
    x: tf.Tensor, channels: int = 3, size: int = 1, padding: str = "SAME", stride: int = 1, **attrs: Any
) -> tf.Tensor:
    depth = x.shape[1 if attrs.get("data_format") == "NCHW" else -1]
    return convolve(x, weights(size, size, depth, channels), padding, stride, **attrs)


def convolve(x: tf.Tensor, kernel: tf.Tensor, padding: str = "SAME", stride: int = 1, **attrs: Any) -> tf.Tensor:
    strides = [1, 1, stride, stride] if attrs.get("data_format") == "NCHW" else [1, stride, stride, 1]
    return raw.Conv2D(input=x, filter=kernel, strides=strides, padding=padding, name="conv", **attrs)


def depthwise(
    x: tf.Tensor, kernel: tf.Tensor, padding: str = "SAME", strides: Sequence[int] = (1, 1), **attrs: Any
) -> tf.Tensor:
    return raw.DepthwiseConv2dNative(
        input=x, filter=kernel, strides=[1, *strides, 1], padding=padding, name="depthwise", **attrs
    )


def dense(x: tf.Tensor, channels: int = 3) -> tf.Tensor:
    return tf.matmul(x, weights(x.shape[-1], channels), name="dense")


def biased(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.bias_add(x, weights(x.shape[-1], name="b"), name="biased")


def batch_norm(x: tf.Tensor, gamma: Any = None, op: Any = raw.FusedBatchNormV3, **attrs: Any) -> tf.Tensor:
    channels = x.shape[1 if attrs.get("data_format") == "NCHW" else -1]
    return op(
        x=x,
        scale=weights(channels, name="gamma") if gamma is None else gamma,
        offset=weights(channels, name="beta"),
        mean=weights(channels, name="mean"),
        variance=tf.constant(numbers(channels, low=0.5, high=2), name="variance"),
        name="norm",
        **{"is_training": False, "epsilon": 0.001, **attrs},
    )[0]


def learned(x: tf.Tensor, low: Any = -1.0, high: Any = 1.0, **attrs: Any) -> tf.Tensor:
    """A FakeQuant node, per channel if the range is a list."""
    op = raw.FakeQuantWithMinMaxVarsPerChannel if isinstance(low, list) else raw.FakeQuantWithMinMaxVars
    return op(inputs=x, min=low, max=high, name="learned", **attrs)


def repeat(count: int, body: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor) -> tf.Tensor:
    return tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, body(y)), (0, x))[1]
