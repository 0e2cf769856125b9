"""Pretrained ImageNet networks as TensorFlow graphs, built from their published weights, and their samples."""

import functools
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from accuracy_task import Samples, Task
from cache import Files
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.numpy import load_file

CLASSES = 1000
CALIBRATION_IMAGES = 100
# All three networks were published with this preprocessing.
SHORTER_SIDE, SIDE = 256, 224
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)

Activation = Callable[[Any], Any]


def pad(x: Any, margin: int) -> Any:
    return tf.pad(x, [[0, 0], [margin, margin], [margin, margin], [0, 0]]) if margin else x


class Layers:
    """Builds layers from weights in PyTorch's layout, with PyTorch's padding."""

    def __init__(self, repository: str) -> None:
        self.weights = load_file(hf_hub_download(repository, "model.safetensors"))

    def has(self, name: str) -> bool:
        return f"{name}.weight" in self.weights

    def conv(self, x: Any, name: str, stride: int = 1) -> Any:
        kernel = self.weights[f"{name}.weight"]
        x, padding = (x, "SAME") if stride == 1 else (pad(x, kernel.shape[2] // 2), "VALID")
        if kernel.shape[1] == 1:
            x = tf.nn.depthwise_conv2d(x, kernel.transpose(2, 3, 0, 1), [1, stride, stride, 1], padding)
        else:
            x = tf.nn.conv2d(x, kernel.transpose(2, 3, 1, 0), stride, padding)
        bias = self.weights.get(f"{name}.bias")
        return x if bias is None else tf.nn.bias_add(x, bias)

    def conv_norm(self, x: Any, conv: str, norm: str, stride: int = 1) -> Any:
        values = (self.weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var"))
        x = self.conv(x, conv, stride)
        return tf.compat.v1.nn.fused_batch_norm(x, *values, epsilon=1e-5, is_training=False)[0]

    def logits(self, x: Any, name: str) -> Any:
        product = tf.matmul(x, self.weights[f"{name}.weight"].T)
        return tf.nn.bias_add(product, self.weights[f"{name}.bias"], name="logits")


def resnet50(layers: Layers, x: Any) -> Any:
    def unit(x: Any, name: str, stride: int = 1) -> Any:
        return layers.conv_norm(x, f"resnet.{name}.convolution", f"resnet.{name}.normalization", stride)

    x = tf.nn.max_pool2d(pad(tf.nn.relu(unit(x, "embedder.embedder", 2)), 1), 3, 2, "VALID")
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            name, stride = f"encoder.stages.{stage}.layers.{block}", 2 if stage > 0 and block == 0 else 1
            y = tf.nn.relu(unit(x, f"{name}.layer.0"))
            y = unit(tf.nn.relu(unit(y, f"{name}.layer.1", stride)), f"{name}.layer.2")
            x = tf.nn.relu(y + (unit(x, f"{name}.shortcut", stride) if block == 0 else x))
    return layers.logits(tf.reduce_mean(x, [1, 2]), "classifier.1")


def hard_sigmoid(x: Any) -> Any:
    return tf.nn.relu6(x + 3) * (1 / 6)


def hard_swish(x: Any) -> Any:
    return x * tf.nn.relu6(x + 3) * (1 / 6)


def mobile_block(layers: Layers, x: Any, name: str, stride: int, activation: Activation) -> Any:
    norms = (f"{name}.bn{i}" for i in (1, 2, 3))
    expands = layers.has(f"{name}.conv_pwl")
    y = activation(layers.conv_norm(x, f"{name}.conv_pw", next(norms))) if expands else x
    y = activation(layers.conv_norm(y, f"{name}.conv_dw", next(norms), stride))
    if layers.has(f"{name}.se.conv_reduce"):
        squeezed = tf.nn.relu(layers.conv(tf.reduce_mean(y, [1, 2], keepdims=True), f"{name}.se.conv_reduce"))
        y *= hard_sigmoid(layers.conv(squeezed, f"{name}.se.conv_expand"))
    y = layers.conv_norm(y, f"{name}.conv_pwl" if expands else f"{name}.conv_pw", next(norms))
    return x + y if x.shape[1:] == y.shape[1:] else y


def mobile_stages(layers: Layers, x: Any, stages: list[tuple[int, int, Activation]]) -> Any:
    for stage, (blocks, stride, activation) in enumerate(stages):
        for block in range(blocks):
            x = mobile_block(layers, x, f"blocks.{stage}.{block}", stride if block == 0 else 1, activation)
    return x


def mobilenet_v2(layers: Layers, x: Any) -> Any:
    stages = [(1, 1), (2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1)]
    x = tf.nn.relu6(layers.conv_norm(x, "conv_stem", "bn1", 2))
    x = mobile_stages(layers, x, [(blocks, stride, tf.nn.relu6) for blocks, stride in stages])
    x = tf.nn.relu6(layers.conv_norm(x, "conv_head", "bn2"))
    return layers.logits(tf.reduce_mean(x, [1, 2]), "classifier")


def mobilenet_v3_large(layers: Layers, x: Any) -> Any:
    relu, swish = tf.nn.relu, hard_swish
    x = swish(layers.conv_norm(x, "conv_stem", "bn1", 2))
    x = mobile_stages(
        layers, x, [(1, 1, relu), (2, 2, relu), (3, 2, relu), (4, 2, swish), (2, 1, swish), (3, 2, swish)]
    )
    x = tf.reduce_mean(swish(layers.conv_norm(x, "blocks.6.0.conv", "blocks.6.0.bn1")), [1, 2], keepdims=True)
    return layers.logits(tf.squeeze(swish(layers.conv(x, "conv_head")), [1, 2]), "classifier")


NETWORKS = {
    "mobilenet_v2": ("timm/mobilenetv2_100.ra_in1k", mobilenet_v2),
    "mobilenet_v3_large": ("timm/mobilenetv3_large_100.ra_in1k", mobilenet_v3_large),
    "resnet50": ("microsoft/resnet-50", resnet50),
}


def read_image(path: Path) -> np.ndarray:
    image = Image.open(path).convert("RGB")
    width, height = (length * SHORTER_SIDE // min(image.size) for length in image.size)
    left, top = (width - SIDE) // 2, (height - SIDE) // 2
    image = image.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + SIDE, top + SIDE))
    return (np.asarray(image, np.float32) / 255 - MEAN) / DEVIATION


def save_samples(folder: Path, samples: Samples) -> None:
    """A file's name starts with its WordNet ID. The networks number the classes in the order of those."""
    files = sorted(folder.glob("n*_*.JPEG"))
    identifiers, labels = np.unique([file.name.split("_")[0] for file in files], return_inverse=True)
    if len(identifiers) != CLASSES:
        raise SystemExit(f"{folder} needs images named like n01440764_tench.JPEG, of all {CLASSES} classes")
    order = np.random.default_rng(0).permutation(len(files))
    images = np.stack([read_image(files[i]) for i in order])
    samples.save(images[:CALIBRATION_IMAGES], images[CALIBRATION_IMAGES:], labels[order[CALIBRATION_IMAGES:]])


def write_network(name: str, path: Path) -> None:
    repository, build = NETWORKS[name]
    with tf.Graph().as_default() as graph:
        build(Layers(repository), tf.compat.v1.placeholder(tf.float32, (None, SIDE, SIDE, 3), "images"))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(graph.as_graph_def().SerializeToString())


def read_network(path: Path) -> tuple[Any, str, list[str]]:
    return tf.compat.v1.GraphDef.FromString(path.read_bytes()), "images:0", ["logits:0"]


def tasks(folder: Path, cache: Path, only: list[str]) -> Iterator[Task]:
    samples = Samples(cache / f"images-{hashlib.sha256(bytes(folder.resolve())).hexdigest()[:8]}")
    for name in NETWORKS:
        if only and name not in only:
            continue
        if not samples.test.exists():
            save_samples(folder, samples)
        path = Files(samples.folder / name).frozen
        if not path.exists():
            write_network(name, path)
        yield Task(name, path.parent, samples, path, "images", ["logits"], functools.partial(read_network, path))
