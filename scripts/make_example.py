"""Trains the small network in golden_graphs/example on patterns that this script draws. Needs TensorFlow 1.14."""

import pathlib
import shutil
from typing import Tuple

import numpy as np
import tensorflow as tf
from golden.text import graph_to_text

FOLDER = pathlib.Path(__file__).resolve().parents[1] / "golden_graphs" / "example"
SIDE = 16
CLASSES = 4
STEPS = 600


def draw(random: np.random.RandomState, count: int) -> Tuple[np.ndarray, np.ndarray]:
    """Noisy rows, columns, checks and rings, with pixels from 0 to 1."""
    labels = random.randint(CLASSES, size=count)
    y, x = np.mgrid[:SIDE, :SIDE]
    images = []
    for label in labels:
        frequency, (top, left) = random.uniform(0.7, 1.6), random.uniform(0, SIDE, 2)
        rows, columns = np.sin(frequency * (y - top)), np.sin(frequency * (x - left))
        pattern = [rows, columns, rows * columns, np.sin(frequency * np.hypot(y - top, x - left))][label]
        images.append(0.5 + random.uniform(0.15, 0.4) * pattern + random.normal(0, 0.1, (SIDE, SIDE)))
    return np.clip(images, 0, 1)[..., None].astype("f"), labels


def network(images: tf.Tensor, is_training: tf.Tensor) -> tf.Tensor:
    def normalized(x: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu6(tf.layers.batch_normalization(x, momentum=0.9, training=is_training, name="norm"))

    with tf.variable_scope("stem"):
        x = normalized(tf.layers.conv2d(images, 16, 3, padding="same", use_bias=False))
    with tf.variable_scope("depthwise"):
        x = normalized(tf.nn.depthwise_conv2d(x, tf.get_variable("kernel", [3, 3, 16, 1]), [1, 2, 2, 1], "SAME"))
    with tf.variable_scope("pointwise"):
        x = normalized(tf.layers.conv2d(x, 32, 1, use_bias=False))
    x = tf.layers.dropout(tf.reduce_mean(x, [1, 2]), 0.2, training=is_training)
    return tf.identity(tf.layers.dense(x, CLASSES), "logits")


def main() -> None:
    tf.set_random_seed(1)
    images = tf.placeholder(tf.float32, [None, SIDE, SIDE, 1], "images")
    labels = tf.placeholder(tf.int64, [None], "labels")
    is_training = tf.placeholder(tf.bool, [], "is_training")
    logits = network(images, is_training)
    probabilities = tf.nn.softmax(logits, name="probabilities")
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits), name="loss")
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        train_op = tf.train.MomentumOptimizer(0.05, 0.9).minimize(loss, name="train_op")
    initializer = tf.global_variables_initializer()
    saver = tf.train.Saver(save_relative_paths=True)

    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    random = np.random.RandomState(1)
    with tf.Session() as session:
        session.run(initializer)
        for _ in range(STEPS):
            batch, classes = draw(random, 32)
            session.run(train_op, {images: batch, labels: classes, is_training: True})
        saver.save(session, str(FOLDER / "model.ckpt"), write_meta_graph=False)
        samples, classes = draw(random, 96)
        predicted = session.run(probabilities, {images: samples, is_training: False})
    (FOLDER / "graph.pbtxt").write_text(graph_to_text(session.graph_def))
    np.save(FOLDER / "samples.npy", samples)
    np.save(FOLDER / "labels.npy", classes)
    np.save(FOLDER / "probabilities.npy", predicted)
    print(f"accuracy on the samples: {np.mean(predicted.argmax(1) == classes):.1%}")


if __name__ == "__main__":
    main()
