"""Every integer recipe gives the same codes in TensorFlow, on the reference executor and on each instruction set."""

import numpy as np
import pytest
import tensorflow as tf

v1 = tf.compat.v1
ISAS = ["scalar", "avx2", "avx_vnni", "avx512_vnni", "neon_dot"]


class Layers:
    def __init__(self):
        self.random = np.random.RandomState(1)

    def constant(self, *shape, scale=1.0):
        return tf.constant((scale * self.random.randn(*shape)).astype("f"))

    def biased(self, x):
        return tf.nn.bias_add(x, self.constant(int(x.shape[-1]), scale=0.3))

    def conv(self, x, channels, size=3, strides=(1, 1), padding="SAME", rate=1):
        depth = int(x.shape[-1])
        weights = self.constant(size, size, depth, channels, scale=(size * size * depth) ** -0.5)
        if rate > 1:
            return self.biased(tf.nn.atrous_conv2d(x, weights, rate, padding))
        return self.biased(v1.nn.conv2d(x, weights, [1, *strides, 1], padding))

    def depthwise(self, x, size=3, stride=1, multiplier=1, rate=1):
        weights = self.constant(size, size, int(x.shape[-1]), multiplier, scale=1 / size)
        return self.biased(v1.nn.depthwise_conv2d(x, weights, [1, stride, stride, 1], "SAME", rate=[rate, rate]))

    def dense(self, x, channels):
        depth = int(np.prod(x.shape.as_list()[1:]))
        return self.biased(tf.matmul(tf.reshape(x, [-1, depth]), self.constant(depth, channels, scale=depth**-0.5)))


def hard_swish(x):
    return x * tf.nn.relu6(x + 3) * (1 / 6)


def mobilenet_v3(n, x):
    x = hard_swish(n.conv(x, 16, strides=(2, 2)))
    y = tf.nn.relu6(n.depthwise(hard_swish(n.conv(x, 40, 1)), 5))
    squeezed = tf.reduce_mean(y, [1, 2], keepdims=True)
    y *= tf.nn.relu6(n.conv(tf.nn.relu(n.conv(squeezed, 8, 1)), 40, 1) + 3) / 6
    x = n.conv(x + n.conv(y, 16, 1), 24, 1)
    return n.dense(tf.reduce_mean(x * tf.sigmoid(x), [1, 2]), 10)


def resnet(n, x):
    x = tf.nn.relu(n.conv(tf.pad(x, [[0, 0], [3, 3], [3, 3], [0, 0]]), 19, 7, (2, 2), "VALID"))
    x = v1.nn.max_pool(x, [1, 3, 3, 1], [1, 2, 2, 1], "SAME")
    x = tf.nn.relu(n.conv(x, 33, 1) + n.conv(tf.nn.relu(n.conv(x, 9)), 33, 1))
    x = tf.nn.relu(x + tf.tanh(n.conv(x, 33)))
    preactivated = tf.nn.relu(x * n.constant(33) + n.constant(33))
    return n.dense(x + n.conv(preactivated, 33), 7)


def inception(n, x):
    x = tf.nn.relu(n.conv(x, 12, padding="VALID"))
    pooled = v1.nn.avg_pool(x, [1, 3, 3, 1], [1, 1, 1, 1], "SAME")
    x = tf.concat([x, tf.nn.relu(n.conv(pooled, 5, 1)), 4 * n.conv(x, 7, 5)], 3)
    x = tf.concat([tf.nn.relu(n.conv(x, 6, 1)), tf.nn.relu(n.conv(x, 10))], 3)
    x = n.conv(v1.nn.avg_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "VALID"), 8)
    return n.dense(v1.nn.avg_pool(x, [1, *x.shape.as_list()[1:3], 1], [1, 1, 1, 1], "VALID"), 4)


def odd_windows(n, x):
    x = tf.nn.relu(n.conv(x, 8, rate=2))
    x = tf.clip_by_value(n.depthwise(x, rate=2), -0.5, 1.0)
    x = n.conv(n.depthwise(x, multiplier=2), 6, strides=(2, 1))
    x = n.conv(x, 5, 2, (1, 1), [[0, 0], [1, 0], [0, 2], [0, 0]])
    return n.conv(x, 4, 1, (4, 4))


def movements(n, x):
    x = tf.transpose(tf.nn.leaky_relu(n.conv(x, 8)), [0, 2, 1, 3])
    x = v1.depth_to_space(x[:, 1:9, 2:8], 2)
    x = v1.image.resize_nearest_neighbor(n.conv(x, 6), [20, 20])
    first, second = tf.split(x, 2, axis=3)
    return n.conv(n.conv(first, 4) * tf.sigmoid(n.conv(second, 4)), 3)


def large_sums(n, x):
    """Accumulators beyond 2^24, and a channel that is all bias."""
    x = tf.nn.relu(n.dense(x, 1500))
    weights = np.sign(n.random.randn(1500, 12)).astype("f") / 40
    weights[:, 0] *= 1e-9
    return n.dense(tf.nn.bias_add(tf.matmul(x, weights), np.full(12, 5, "f")), 3)


def learned_grids(n, x):
    def rounded(weights, low, high, bits=8):
        return tf.quantization.fake_quant_with_min_max_args(weights, low, high, num_bits=bits, narrow_range=True)

    x = tf.quantization.fake_quant_with_min_max_args(x, -3, 3)
    x = v1.nn.conv2d(x, rounded(n.constant(3, 3, 3, 8, scale=0.2), -0.3, 0.6), [1, 1, 1, 1], "SAME")
    x = tf.quantization.fake_quant_with_min_max_args(tf.nn.relu6(n.biased(x)), 0, 4, num_bits=7)
    x = v1.nn.depthwise_conv2d(x, rounded(n.constant(3, 3, 8, 1, scale=0.3), -0.9, 0.4), [1, 2, 2, 1], "SAME")
    x = tf.quantization.fake_quant_with_min_max_args(n.biased(x), -4, 4, narrow_range=True)
    return v1.nn.conv2d(x, rounded(n.constant(1, 1, 8, 4), -2, 2, bits=4), [1, 1, 1, 1], "SAME")


NETWORKS = [mobilenet_v3, resnet, inception, odd_windows, movements, large_sums, learned_grids]


def run_in_tensorflow(graph, names, x):
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(graph, name="")
        results = session.run([name + ":0" for name in names], {"x:0": x})
    return [result.view("u1") if result.dtype.names else result for result in results]


def sqnr(expected, actual):
    return 10 * np.log10(np.sum(expected**2) / max(np.sum((expected - actual) ** 2), 1e-20))


@pytest.fixture(params=NETWORKS, ids=lambda network: network.__name__)
def source(request, tmp_path):
    """Writes float.pb, calibration.npy and test.npy, and gives the float graph's result on the latter."""
    with tf.Graph().as_default() as graph:
        tf.identity(request.param(Layers(), v1.placeholder(tf.float32, [None, 19, 16, 3], "x")), "y")
    (tmp_path / "float.pb").write_bytes(graph.as_graph_def().SerializeToString())
    samples = np.random.RandomState(0).randn(72, 19, 16, 3).astype("f")
    np.save(tmp_path / "calibration.npy", samples[:64])
    np.save(tmp_path / "test.npy", samples[64:])
    return run_in_tensorflow(graph.as_graph_def(), ["y"], samples[64:])[0]


@pytest.fixture
def convert(quantize, tmp_path):
    def run(*flags):
        done = quantize("--in", tmp_path / "float.pb", "--out", tmp_path / "out.pb", "--all-integer", *flags)
        return v1.GraphDef.FromString((tmp_path / "out.pb").read_bytes()), done.stdout

    return run


@pytest.fixture
def run_ours(quantize, tmp_path):
    def run(names, *flags):
        files = ["--in", tmp_path / "out.pb", "--data", tmp_path / "test.npy", "--out", tmp_path / "out.npz"]
        quantize("run", *files, "--outputs", ",".join(names), *flags)
        with np.load(tmp_path / "out.npz") as arrays:
            return [arrays[name] for name in names]

    return run


@pytest.fixture
def supported_isas(quantize, source, tmp_path):
    """The refusal of an unknown instruction set lists those that this CPU has."""
    message = quantize("bench", "--in", tmp_path / "float.pb", "--isa", "none", status=2).stderr
    isas = [isa for isa in ISAS if isa in message]
    assert "scalar" in isas
    return isas


def test_fixed_ranges_give_identical_codes(source, convert, run_ours, supported_isas, tmp_path):
    graph, summary = convert("--calibration", tmp_path / "calibration.npy")
    assert " 0 in float" in summary
    assert "\nin float" not in summary
    assert not {"Conv2D", "MatMul", "Max", "FakeQuantWithMinMaxVars"} & {node.op for node in graph.node}
    x = np.load(tmp_path / "test.npy")
    assert sqnr(source, run_in_tensorflow(graph, ["y"], x)[0]) > 25

    # Fetching every code changes what both sides may fuse, so the result alone is compared as well.
    for names in (["y"], [node.name for node in graph.node if "_scale" in node.attr]):
        expected = run_in_tensorflow(graph, names, x)
        for flags in (["--reference"], ["--threads", 2], *(["--isa", isa, "--threads", 1] for isa in supported_isas)):
            for name, wanted, got in zip(names, expected, run_ours(names, *flags)):
                np.testing.assert_array_equal(got, wanted, f"{name} with {flags}")


def test_run_time_ranges_treat_each_sample_alone(source, convert, run_ours, tmp_path):
    graph, _ = convert()
    assert not {"Conv2D", "MatMul"} & {node.op for node in graph.node}
    x = np.load(tmp_path / "test.npy")
    (together,) = run_in_tensorflow(graph, ["y"], x)
    assert sqnr(source, together) > 25
    assert sqnr(source, run_ours(["y"])[0]) > 25
    x[1:] *= 50
    np.testing.assert_allclose(run_in_tensorflow(graph, ["y"], x)[0][0], together[0], rtol=0, atol=1e-5)


def test_fake_quant_graph_is_what_gets_lowered(source, convert, tmp_path):
    x = np.load(tmp_path / "test.npy")
    flags = ["--calibration", tmp_path / "calibration.npy", "--effort", "fast"]
    (simulated,) = run_in_tensorflow(convert(*flags, "--target", "fake-quant")[0], ["y"], x)
    (integer,) = run_in_tensorflow(convert(*flags)[0], ["y"], x)
    assert sqnr(source, simulated) > 25
    assert sqnr(simulated, integer) > 30
