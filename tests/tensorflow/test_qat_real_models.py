"""`quantize qat` on real training graphs."""

import pathlib
import subprocess
import sys

import numpy as np
import pytest
import qat_models as models
import tensorflow.compat.v1 as tf

pytestmark = pytest.mark.slow


def noise(*shape):
    return np.random.RandomState(0).uniform(size=shape).astype("f")


def one_hot(count, classes):
    return np.eye(classes, dtype="f")[np.arange(count) % classes]


FASHION = {"images:0": noise(16, 28, 28, 1), "labels:0": np.arange(16) % 10}
KEYWORDS = {
    "fingerprint_input:0": noise(16, 490),
    "groundtruth_input:0": one_hot(16, 12),
    "train/learning_rate_input:0": 1e-5,
}


@pytest.mark.parametrize(
    "graph, train_op, loss, output, feeds",
    [
        ("trained/fashion_mobilenet_v1/graph.pbtxt", "train_op", "loss", "logits", FASHION),
        (
            "trained/fashion_mobilenet_v3/model.ckpt-2500.meta",
            "train_op",
            None,
            "logits",
            {**FASHION, "is_training:0": True},
        ),
        ("corpus/kws_ds_cnn_train/ds_cnn.pbtxt", "train/Adam", "cross_entropy/Mean", "DS-CNN/fc1/BiasAdd", KEYWORDS),
    ],
)
def test_rewrite_restore_train_save_export(quantize, shared, tmp_path, graph, train_op, loss, output, feeds):
    quantize("qat", "--in", shared / graph, "--out", tmp_path / "qat")
    with models.restored(tmp_path / "qat") as (session, saver):
        for _ in range(3):
            session.run(train_op, feeds)
        saver.save(session, str(tmp_path / "qat/trained"))
        if loss:
            applies = [op for op in session.graph.get_operations() if op.type.startswith("Apply")]
            derived = tf.gradients(session.graph.get_tensor_by_name(loss + ":0"), [op.inputs[0] for op in applies])
            delivered, derived = session.run([[op.inputs[-1] for op in applies], derived], feeds)
            largest = max(np.abs(gradient).max() for gradient in derived)
            assert max(np.abs(a - b).max() for a, b in zip(delivered, derived)) < 1e-5 * largest
    quantize("--in", tmp_path / "qat/graph.pbtxt", "--out", tmp_path / "int8.pb", "--outputs", output)
    ops = {node.op for node in models.read_graph(tmp_path / "int8.pb").node}
    assert "QuantizedConv2D" in ops and not {"Conv2D", "MatMul", "Min", "Max"} & ops


@pytest.mark.parametrize(
    "graph, initializer, train_op, loss, feeds",
    [
        (
            "mnist_mlp/model.ckpt.meta.txt",
            "init",
            "train",
            "add_1",
            {"x-input:0": noise(4, 784), "ArgMax:0": np.arange(4)},
        ),
        (
            "mobilenet_v3_train/graph.pbtxt",
            "init_ops/init",
            "train_op",
            "total_loss",
            {"fifo_queue_Dequeue:0": noise(32, 224, 224, 3), "fifo_queue_Dequeue:1": one_hot(32, 6)},
        ),
        ("inception_v3_train/graph.pbtxt", "init", "GradientDescent", "mean_squared_error/value", {}),
    ],
)
def test_a_step_has_a_finite_loss_and_moves_every_range(
    quantize, shared, tmp_path, graph, initializer, train_op, loss, feeds
):
    if graph.startswith("mobilenet_v3") and tf.GRAPH_DEF_VERSION < 175:
        pytest.skip("the source graph was written by TensorFlow 2, and has attributes that this version rejects")
    quantize("qat", "--in", shared / "seeds" / graph, "--out", tmp_path / "qat")
    rewritten = models.read_graph(tmp_path / "qat/graph.pbtxt")
    with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session:
        tf.import_graph_def(rewritten, name="")
        session.run(initializer)
        assert np.isfinite(session.run([loss + ":0", train_op], feeds)[0]).all()
        states = session.run(
            [node.name + ":0" for node in rewritten.node if node.name.endswith("act_quant/range/read")]
        )
    assert states and all(np.isfinite(state).all() and state[2] > 0 for state in states)


@pytest.mark.parametrize("model, in_float", [("fashion_mobilenet_v1", 89.6), ("fashion_mobilenet_v3", 90.6)])
def test_training_recovers_the_accuracy(quantize, shared, model, in_float):
    if not pathlib.Path("/usr/share/datasets/fashion-mnist").is_dir():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    script = pathlib.Path(__file__).resolve().parents[2] / "benchmarks/qat_accuracy.py"
    command = [sys.executable, script, quantize("--version").args[0], shared / "trained" / model, "--bits", 8, 4, 3]
    table = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout
    eight, four, three = ([float(cell) for cell in row.split("|")[2:4]] for row in table.splitlines()[2:])
    assert eight[1] > in_float - 0.3 and four[1] > in_float - 1 and three[1] > three[0] + 0.5
