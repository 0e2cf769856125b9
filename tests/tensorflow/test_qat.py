"""`quantize qat` on small graphs, judged by training them in TensorFlow."""

import pathlib
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
import qat_models as models
import tensorflow.compat.v1 as tf

ROOT = pathlib.Path(__file__).resolve().parents[2]
PER_TENSOR = "--target=classic"


@pytest.fixture
def rewrite(quantize, tmp_path):
    def run(*flags, name="model", **architecture):
        source = models.build(tmp_path / name, **architecture)
        quantize(
            "qat", "--in", source / "graph.pbtxt", "--out", tmp_path / f"{name}_qat", "--outputs", "logits", *flags
        )
        return tmp_path / f"{name}_qat"

    return run


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return models.build(tmp_path_factory.mktemp("qat") / "plain")


def distance(a, b):
    assert a.keys() == b.keys() and a
    return max(np.abs(a[name] - b[name]).max() for name in a)


def sqnr(reference, value):
    return 10 * np.log10(np.sum(reference**2) / max(np.sum((reference - value) ** 2), 1e-30))


def quantizers(path):
    return [node for node in models.read_graph(path).node if node.op.startswith("FakeQuant")]


@pytest.mark.parametrize(
    "flags, architecture",
    [
        ([], {}),
        ([PER_TENSOR, "--freeze-bn-delay", 2], {"resource": True, "optimizer": "adagrad", "frozen": "stem"}),
        ([PER_TENSOR, "--freeze-bn-delay", 2, "--quant-delay", 1], {"norm": "unfused", "optimizer": "manual"}),
        ([], {"towers": 2}),
    ],
)
def test_the_optimizer_gets_the_gradient_of_the_rewritten_loss(rewrite, tmp_path, flags, architecture):
    with models.restored(rewrite("--weight-bits", 4, *flags, **architecture)) as (session, saver):
        models.train(session, 3)
        assert all(state[2] > 0 for state in models.ranges(session).values())
        delivered = models.delivered_gradients(session)
        assert distance(delivered, models.true_gradients(session, list(delivered))) < 2e-6
        saver.save(session, str(tmp_path / "model" / "model.ckpt"), write_meta_graph=False)
    with models.restored(tmp_path / "model") as (session, _):
        assert distance(delivered, models.delivered_gradients(session)) > 1e-3


@pytest.mark.parametrize("norm, switch", [("fused", "merge"), ("unfused", "merge"), ("fused", "if"), ("unfused", "if")])
def test_a_switched_batch_norm_trains_like_its_twin_without_the_switch(rewrite, norm, switch):
    results = []
    for name, mode in (("switched", switch), ("twin", None)):
        flags = (PER_TENSOR, "--freeze-bn-delay", 1)
        with models.restored(
            rewrite(*flags, name=name, norm=norm, switch=mode, resource=switch == "if", optimizer="manual")
        ) as (session, _):
            live = models.delivered_gradients(session)
            models.train(session, 1)
            results.append((live, models.delivered_gradients(session)))
            mean = tf.global_variables("stem/mean")[0]
            frozen = session.run(mean).copy()
            models.train(session, 1)
            assert np.array_equal(frozen, session.run(mean))
    assert distance(results[0][0], results[1][0]) < 2e-6
    assert distance(results[0][1], results[1][1]) < 2e-6


@pytest.mark.parametrize(
    "flags, architecture",
    [
        (["--weight-bits", 3], {}),
        ([PER_TENSOR, "--quant-delay", 2], {"norm": "unfused"}),
        ([PER_TENSOR], {"switch": "merge"}),
        ([], {"switch": "if", "resource": True}),
        ([], {"towers": 2}),
    ],
)
def test_export_computes_what_was_trained(quantize, rewrite, tmp_path, flags, architecture):
    folder = rewrite("--freeze-bn-delay", 20, *flags, **architecture)
    name = "probe:0" if "towers" in architecture else "images:0"
    with models.restored(folder) as (session, saver):
        models.train(session, 22)
        values = models.feeds(session, 99, training=False)
        trained = session.run("logits:0", {**values, name: values["images:0"]})
        saver.save(session, str(folder / "trained"))
    np.save(tmp_path / "other.npy", 5 * values["images:0"])
    export = ("--in", folder / "graph.pbtxt", "--outputs", "logits", "--min-sqnr", 0, "--out")
    quantize(*export, tmp_path / "int8.pb")
    assert sqnr(trained, models.run_frozen(tmp_path / "int8.pb", "logits:0", {name: values["images:0"]})) > 30
    ops = [node.op for node in models.read_graph(tmp_path / "int8.pb").node]
    assert ops.count("QuantizedConv2D") == 4 and ops.count("QuantizedMatMul") == 4
    assert not {"Min", "Max", "Conv2D", "MatMul"} & set(ops)
    # With every range learned, data has nothing left to decide.
    quantize(*export, tmp_path / "calibrated.pb", "--calibration", tmp_path / "other.npy")
    assert (tmp_path / "calibrated.pb").read_bytes() == (tmp_path / "int8.pb").read_bytes()


def test_ranges_are_debiased_averages_that_only_the_train_op_moves(rewrite):
    with models.restored(rewrite()) as (session, _):
        models.delivered_gradients(session)
        session.run("loss:0", models.feeds(session))
        assert not any(state.any() for state in models.ranges(session).values())
        models.train(session, 2)
        peaks = [models.feeds(session, step)["images:0"].max() for step in range(2)]
        assert session.run("images/act_quant/max:0", models.feeds(session)) == pytest.approx(
            np.average(peaks, weights=[0.99, 1]), rel=1e-5
        )
        session.run("init")
        assert not any(state.any() for state in models.ranges(session).values())


def test_ranges_start_from_calibration_and_are_not_exported_without(quantize, plain, tmp_path):
    images = np.random.RandomState(0).normal(size=[16, 6, 6, 2])
    np.save(tmp_path / "images.npy", images)
    with models.restored(plain) as (session, saver):
        models.train(session, 3)
        checkpoint = saver.save(session, str(tmp_path / "model.ckpt"))
    quantize("qat", "--in", checkpoint + ".meta", "--out", tmp_path / "a", "--calibration", tmp_path / "images.npy")
    with models.restored(tmp_path / "a") as (session, _):
        bounds = session.run(["images/act_quant/min:0", "images/act_quant/max:0"], models.feeds(session))
        assert bounds == pytest.approx([images.min(), images.max()], rel=1e-5)
    quantize("qat", "--in", checkpoint + ".meta", "--out", tmp_path / "b")
    done = quantize("--in", tmp_path / "b/graph.pbtxt", "--out", tmp_path / "b.pb", "--target", "float")
    assert "never trained" in done.stderr + done.stdout
    assert not [node for node in quantizers(tmp_path / "b.pb") if "act_quant" in node.name]


def test_the_graph_computes_in_float_until_the_delay_is_over(rewrite, tmp_path):
    losses = []
    for folder in (rewrite("--quant-delay", 2, "--weight-bits", 2), tmp_path / "model"):
        with models.restored(folder) as (session, _):
            losses.append([session.run(["loss:0", "train_op"], models.feeds(session, step))[0] for step in range(3)])
    assert losses[0][:2] == pytest.approx(losses[1][:2], rel=1e-4)
    assert losses[0][2] != pytest.approx(losses[1][2], rel=1e-3)


def test_a_gamma_of_zero_goes_on_learning(rewrite):
    with models.restored(rewrite(PER_TENSOR)) as (session, _):
        gammas = {name: tf.global_variables(name + "/gamma")[0] for name in ("stem", "skip")}
        gammas["stem"].load([0, 1, -1, 0.5], session)
        gammas["skip"].load(np.zeros(8), session)
        gradients = models.delivered_gradients(session)
        assert all(np.isfinite(gradient).all() for gradient in gradients.values())
        assert gradients["stem/gamma"].all() and gradients["skip/gamma"].all()


@pytest.mark.parametrize("with_meta", [True, False])
def test_an_optimizer_can_be_added_afterwards(quantize, tmp_path, with_meta):
    source = models.build(tmp_path / "forward", optimizer=None, resource=not with_meta)
    if not with_meta:
        (source / "model.ckpt.meta").unlink()
    quantize("qat", "--in", source / "graph.pbtxt", "--out", tmp_path / "qat", "--outputs", "logits")
    with models.restored(tmp_path / "qat") as (session, _):
        assert len(tf.trainable_variables()) == 21
        models.minimize(session.graph.get_tensor_by_name("loss:0"), "manual", None)
        before = session.run("loss:0", models.feeds(session))
        mean = session.run(tf.global_variables("stem/mean")[0])
        for _ in range(5):
            models.train(session, 1)
        assert session.run("loss:0", models.feeds(session)) < before
        assert all(state[2] > 0 for state in models.ranges(session).values())
        assert not np.array_equal(mean, session.run(tf.global_variables("stem/mean")[0]))


def test_old_nodes_stay_and_a_second_rewrite_changes_nothing(quantize, plain, tmp_path):
    flags = ("--quant-delay", 5, "--freeze-bn-delay", 9)
    quantize("qat", "--in", plain / "graph.pbtxt", "--out", tmp_path / "once", *flags)
    quantize("qat", "--in", tmp_path / "once/graph.pbtxt", "--out", tmp_path / "twice", *flags)
    once, twice = ({file.name: file.read_bytes() for file in (tmp_path / name).iterdir()} for name in ("once", "twice"))
    assert len(once) == 5 and once == twice
    old, new = (
        {(n.name, n.op, n.device) for n in models.read_graph(f / "graph.pbtxt").node}
        for f in (plain, tmp_path / "once")
    )
    assert old < new


def test_scope_filters_choose_the_layers(quantize, plain, tmp_path):
    flags = ("--include", "s*", "--keep-float", "shared*")
    quantize("qat", "--in", plain / "graph.pbtxt", "--out", tmp_path / "qat", *flags)
    weights = [node.name for node in quantizers(tmp_path / "qat/graph.pbtxt") if "weights_quant" in node.name]
    assert sorted(name.split("/")[0] for name in weights) == ["skip", "stem"]


def test_without_a_checkpoint_the_graph_is_written_alone(quantize, plain, tmp_path):
    shutil.copy(plain / "graph.pbtxt", tmp_path)
    done = quantize("qat", "--in", tmp_path / "graph.pbtxt", "--out", tmp_path / "qat")
    assert "no checkpoint" in done.stderr
    assert [file.name for file in (tmp_path / "qat").iterdir()] == ["graph.pbtxt"]


def test_a_gradient_that_cannot_be_attributed_is_refused_by_node(quantize, tmp_path):
    with tf.Graph().as_default():
        net = models.Net()
        shares = tf.nn.softmax(net.dense("first", tf.placeholder(tf.float32, [None, 4], "x"), 4), name="shares")
        logits = tf.identity(net.dense("last", shares * net.dense("gate", shares, 4), 2), "logits")
        models.minimize(tf.nn.l2_loss(logits), "manual", None)
        source = models.save(tmp_path / "model")
    done = quantize("qat", "--in", source / "graph.pbtxt", "--out", tmp_path / "qat", "--outputs", "logits", status=2)
    assert "'shares' (Softmax)" in done.stderr and not (tmp_path / "qat").exists()


def test_the_input_folder_is_not_overwritten(quantize, plain):
    assert "input" in quantize("qat", "--in", plain / "graph.pbtxt", "--out", plain, status=2).stderr


def test_a_parameter_server_holds_the_ranges(rewrite, tmp_path):
    with socket.socket() as first, socket.socket() as second:
        for unused in (first, second):
            unused.bind(("127.0.0.1", 0))
        cluster = {job: [f"127.0.0.1:{unused.getsockname()[1]}"] for job, unused in (("ps", first), ("worker", second))}
    folder = rewrite("--quant-delay", 1, device=lambda: tf.train.replica_device_setter(cluster=cluster))
    servers = {job: tf.train.Server(cluster, job_name=job) for job in cluster}
    with models.restored(folder, servers["worker"].target) as (session, saver):
        assert all("/job:ps" in variable.device for variable in tf.global_variables())
        assert all(
            "/job:worker" in op.device for op in session.graph.get_operations() if op.type.startswith("FakeQuant")
        )
        models.train(session, 3)
        learned = models.ranges(session)
        saved = tf.train.load_checkpoint(saver.save(session, str(tmp_path / "trained")))
    assert learned and all(
        state[2] > 0 and np.array_equal(saved.get_tensor(name), state) for name, state in learned.items()
    )


def test_the_documented_loop(quantize, plain, tmp_path):
    random = np.random.RandomState(0)
    np.savez(tmp_path / "train.npz", images=random.normal(size=[64, 6, 6, 2]), labels=random.randint(3, size=64))
    quantize("qat", "--in", plain / "graph.pbtxt", "--out", tmp_path / "qat")
    script = [sys.executable, ROOT / "scripts/train.py", tmp_path / "qat", tmp_path / "train.npz", "--steps", 20]
    subprocess.run(list(map(str, script)), check=True)
    quantize("--in", tmp_path / "qat/graph.pbtxt", "--out", tmp_path / "int8.pb")
    ops = {node.op for node in models.read_graph(tmp_path / "int8.pb").node}
    assert "QuantizedConv2D" in ops and "Max" not in ops


def upsampler(net, images):
    """A transposed and a dilated convolution, a clamp behind pooling, dropout, and a product over three axes."""
    x = tf.nn.conv2d_transpose(
        images * 2 - 1, net.variable("up", [3, 3, 4, 2]), [models.BATCH, 12, 12, 4], [1, 2, 2, 1]
    )
    x = tf.nn.convolution(tf.nn.leaky_relu(x), net.variable("dilated", [3, 3, 4, 4]), "SAME", dilation_rate=[2, 2])
    x = tf.nn.relu(tf.nn.max_pool(x, [1, 4, 4, 1], [1, 4, 4, 1], "VALID"))
    x = tf.nn.dropout(x, rate=tf.placeholder_with_default(0.0, [], "rate"))
    return tf.reduce_mean(tf.matmul(tf.reshape(x, [-1, 9, 4]), net.variable("rows", [4, 3])), 1)


def recurrent(net, images):
    """Weights that a loop reads, between layers outside it."""
    weights = net.variable("cell", [5, 5])
    state = net.dense("first", tf.reshape(images, [-1, 72]), 5)
    state = tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, tf.tanh(tf.matmul(x, weights))), (0, state))[1]
    return net.dense("last", state, 3)


def build_with(folder, network):
    with tf.Graph().as_default(), models.control_flow(False):
        images, labels = (
            tf.placeholder(tf.float32, [None, 6, 6, 2], "images"),
            tf.placeholder(tf.int32, [None], "labels"),
        )
        logits = tf.identity(network(models.Net(), images), "logits")
        models.minimize(tf.identity(tf.losses.sparse_softmax_cross_entropy(labels, logits), "loss"), "adam", None)
        return models.save(folder)


@pytest.mark.parametrize("network, flags", [(upsampler, []), (upsampler, [PER_TENSOR]), (recurrent, [])])
def test_other_kinds_of_layer(quantize, tmp_path, network, flags):
    source, folder = build_with(tmp_path / "model", network), tmp_path / "qat"
    done = quantize("qat", "--in", source / "graph.pbtxt", "--out", folder, "--weight-bits", 3, *flags)
    assert "3 weight" in done.stdout and ("learns no range" in done.stderr) == (network is recurrent)
    with models.restored(folder) as (session, saver):
        models.train(session, 3)
        delivered = models.delivered_gradients(session)
        assert distance(delivered, models.true_gradients(session, list(delivered))) < 2e-6
        images = {"images:0": models.feeds(session)["images:0"]}
        trained = session.run("logits:0", images)
        saver.save(session, str(folder / "trained"))
    quantize("--in", folder / "graph.pbtxt", "--out", tmp_path / "int8.pb", "--outputs", "logits")
    assert sqnr(trained, models.run_frozen(tmp_path / "int8.pb", "logits:0", images)) > 30
    ops = {node.op for node in models.read_graph(tmp_path / "int8.pb").node}
    assert not {"Conv2D", "Conv2DBackpropInput", "MatMul", "BatchMatMulV2"} & ops
    assert ("Max" in ops) == (network is recurrent)


def test_towers_that_compute_the_same_share_their_ranges(quantize, tmp_path):
    def twice(net, images):
        with tf.variable_scope("", reuse=tf.AUTO_REUSE):
            towers = [
                net.dense("last", tf.nn.relu(net.dense("first", tf.reshape(images, [-1, 72]), 5)), 3) for _ in range(2)
            ]
        tf.identity(towers[0], "evaluated")
        return towers[1]

    source = build_with(tmp_path / "model", twice)
    quantize("qat", "--in", source / "graph.pbtxt", "--out", tmp_path / "qat", "--outputs", "evaluated")
    with models.restored(tmp_path / "qat") as (session, _):
        models.train(session, 2)
        assert [state[2] > 0 for state in models.ranges(session).values()] == [True, True]
        assert np.array_equal(*session.run(["evaluated:0", "logits:0"], models.feeds(session)))
    assert len([node for node in quantizers(tmp_path / "qat/graph.pbtxt") if "act_quant" in node.name]) == 4
