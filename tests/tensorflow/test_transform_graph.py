"""`quantize --transforms` against TensorFlow 1.14's own TransformGraph."""

import collections

import numpy as np
import pytest

theirs = pytest.importorskip("tensorflow.tools.graph_transforms", reason="only TensorFlow 1 has TransformGraph")
tf = pytest.importorskip("tensorflow").compat.v1

IMAGES = np.random.RandomState(0).uniform(-1, 1, [2, 12, 12, 3]).astype(np.float32)
EIGHTBIT_SCRIPT = (
    "add_default_attributes strip_unused_nodes remove_nodes(op=Identity, op=CheckNumerics) "
    "fold_constants(ignore_errors=true) fold_batch_norms fold_old_batch_norms quantize_weights "
    "quantize_nodes{} strip_unused_nodes sort_by_execution_order"
)
LOG_RANGES = 'insert_logging(op=RequantizationRange, show_name=true, message="__requant_min_max:")'


def weights(*shape, low=-0.5, high=0.5):
    return tf.constant(np.random.RandomState(sum(shape)).uniform(low, high, shape).astype(np.float32))


def conv(x, channels, padding="SAME"):
    return tf.nn.conv2d(x, weights(3, 3, int(x.shape[3]), channels), [1, 1, 1, 1], padding)


def statistics(channels):
    return [weights(channels, low=0.5 + 0.1 * i, high=1.5) for i in range(4)]


def fused_norm(x):
    return tf.nn.fused_batch_norm(x, *statistics(int(x.shape[3])), is_training=False)[0]


def network(x):
    """Has something for each transform that edits nodes."""
    with tf.device("/cpu:0"):
        scaled = tf.multiply(x, 2.0, name="scaled")
    first = tf.nn.relu(tf.nn.bias_add(conv(tf.identity(tf.identity(scaled)), 16), weights(16)), name="relu")
    tf.negative(first, name="unused")
    second = conv(tf.check_numerics(first, "checked"), 8) + weights(8)
    with tf.control_dependencies([tf.no_op()]):
        second = tf.nn.relu6(second)
    pooled = tf.nn.max_pool(tf.concat([first, second], 3), [1, 4, 4, 1], [1, 4, 4, 1], "VALID")
    return tf.matmul(tf.reshape(pooled, [-1, 216]), weights(216, 10))


def plain(x):
    """Has enough outputs for a steady measure of error."""
    for channels in 16, 8:
        x = tf.nn.relu(tf.nn.bias_add(conv(x, channels), weights(channels)))
    return tf.matmul(tf.reshape(x, [-1, 32]), weights(32, 40))


def mirrored(x):
    return tf.pad(x, [[0, 0], [1, 1], [2, 1], [0, 0]], "SYMMETRIC")


def resized(x):
    return tf.image.resize_bilinear(x, [17, 20], align_corners=True)


def global_norm(x):
    """TensorFlow no longer builds this op, so build() makes it from a stand-in."""
    return tf.identity_n([conv(x, 4), *statistics(4)], name="global_norm")[0]


def looped(x):
    def body(i, y):
        return i + 1, tf.tanh(conv(y, 3) * (weights(3) + 1.0))

    y = tf.while_loop(lambda i, y: i < 2, body, [0, x])[1]
    return tf.cond(tf.reduce_sum(y) > -1e9, lambda: conv(y, 4) * weights(4), lambda: tf.zeros([2, 12, 12, 4]))


def build(model, batch=None):
    with tf.Graph().as_default() as graph:
        tf.identity(model(tf.placeholder(tf.float32, [batch, 12, 12, 3], name="x")), name="y")
    result = graph.as_graph_def()
    for node in result.node:
        if node.name == "global_norm":
            node.op = "BatchNormWithGlobalNormalization"
            node.attr["T"].type = tf.float32.as_datatype_enum
            node.attr["variance_epsilon"].f = 1e-3
            node.attr["scale_after_normalization"].b = True
            result.versions.producer = 8
    return result


def compute(graph, feeds=None):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(graph, name="")
        return session.run("y:0", feeds or {"x:0": IMAGES})


def ops(graph):
    return collections.Counter(node.op for node in graph.node)


def sqnr(expected, actual):
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2))


class Tools:
    def __init__(self, quantize, folder):
        self.quantize, self.folder = quantize, folder

    def save(self, graph, name):
        (self.folder / name).write_bytes(graph.SerializeToString())
        return self.folder / name

    def ours(self, graph, transforms, inputs="x"):
        out = self.folder / "out.pb"
        source = self.save(graph, "in.pb")
        self.quantize(
            f"--in_graph={source}",
            f"--out_graph={out}",
            f"--inputs={inputs}",
            "--outputs=y",
            f"--transforms={transforms}",
        )
        return tf.GraphDef.FromString(out.read_bytes())

    def both(self, graph, transforms, inputs="x"):
        return self.ours(graph, transforms, inputs), theirs.TransformGraph(graph, [inputs], ["y"], [transforms])

    def assert_same(self, a, b, *flags):
        done = self.quantize("diff", self.save(a, "a.pb"), self.save(b, "b.pb"), *flags, status=None)
        assert done.returncode == 0, done.stdout


@pytest.fixture
def tools(quantize, tmp_path):
    return Tools(quantize, tmp_path)


@pytest.mark.parametrize(
    "transforms",
    [
        "backport_concatv2",
        'insert_logging(op=Relu, op=Conv2D, show_op=true, show_name=true, message="a, b", first_n=2, summarize=3)',
        "insert_logging(prefix=scaled)",
        "obfuscate_names",
        "quantize_weights",
        "quantize_weights(minimum_size=16)",
        "remove_attribute(attribute_name=T)",
        "remove_attribute(attribute_name=T, op_name=Relu)",
        "remove_control_dependencies",
        "remove_device",
        "remove_control_dependencies remove_nodes(op=Identity, op=CheckNumerics)",
        "remove_nodes(op=BiasAdd, max_inputs=2)",
        "rename_attribute(old_attribute_name=T, new_attribute_name=U)",
        "rename_attribute(old_attribute_name=padding, new_attribute_name=pad, op_name=MaxPool)",
        "rename_op(old_op_name=Relu, new_op_name=Elu)",
        "round_weights",
        "round_weights(num_steps=16)",
        'set_device(device="/gpu:1")',
        'set_device(device="/gpu:1", if_default=true)',
        "strip_unused_nodes",
        "rename_op(ignore_errors=true)\n remove_device",
    ],
)
def test_gives_the_same_graph(tools, transforms):
    graph = build(network)
    ours, expected = tools.both(graph, transforms)
    tools.assert_same(expected, ours, "--strict")
    assert ours.node != graph.node


@pytest.mark.parametrize(
    "arguments", ['type=half, shape="1,12,12,16"', 'name=relu, type_for_name=int32, shape_for_name="2,3"']
)
def test_cuts_at_an_inner_input(tools, arguments):
    ours, expected = tools.both(build(network), f"strip_unused_nodes({arguments})", inputs="relu")
    tools.assert_same(expected, ours, "--strict")


def test_a_cut_without_a_shape_takes_any(tools):
    feeds = {"scaled:0": IMAGES}
    ours, expected = tools.both(build(network), "strip_unused_nodes", inputs="scaled")
    np.testing.assert_array_equal(compute(ours, feeds), compute(expected, feeds))


def test_adds_the_same_defaults(tools):
    from tensorflow.python.framework import meta_graph

    stripped = meta_graph.create_meta_graph_def(graph_def=build(network), strip_default_attrs=True).graph_def
    ours, expected = tools.both(stripped, "add_default_attributes")
    tools.assert_same(expected, ours, "--strict")
    assert ours.ByteSize() > stripped.ByteSize()


def test_sorts_producers_first(tools):
    graph = build(network)
    graph.node.sort(key=lambda node: node.name, reverse=True)
    ours, expected = tools.both(graph, "sort_by_execution_order")
    tools.assert_same(expected, ours, "--strict")
    place = {node.name: index for index, node in enumerate(ours.node)}
    assert all(place[name.lstrip("^").split(":")[0]] < place[node.name] for node in ours.node for name in node.input)


REWRITES = [
    ("fold_constants", lambda x: x * tf.sqrt(weights(3) + 1.0), "Sqrt"),
    ("fold_constants(exclude_op=Exp)", lambda x: x * tf.exp(tf.sqrt(weights(3) + 1.0)), "Sqrt"),
    ("fold_batch_norms", lambda x: conv(x, 4) * weights(4), "Mul"),
    ("fold_batch_norms", lambda x: tf.matmul(tf.reshape(x, [-1, 3]), weights(3, 5)) * weights(5), "Mul"),
    ("fold_constants fold_batch_norms", lambda x: tf.nn.batch_normalization(conv(x, 4), *statistics(4), 1e-3), "Mul"),
    ("fold_old_batch_norms", lambda x: fused_norm(conv(x, 4)), "FusedBatchNorm"),
    ("fold_old_batch_norms", lambda x: fused_norm(tf.concat([conv(x, 4), conv(x, 2)], 3)), "FusedBatchNorm"),
    (
        "fold_old_batch_norms",
        lambda x: fused_norm(tf.nn.atrous_conv2d(x, weights(3, 3, 3, 4), 2, "SAME")),
        "FusedBatchNorm",
    ),
    ("fold_old_batch_norms", global_norm, "BatchNormWithGlobalNormalization"),
    ("flatten_atrous_conv", lambda x: tf.nn.atrous_conv2d(x, weights(3, 2, 3, 4), 2, "SAME"), "SpaceToBatchND"),
    ("fuse_pad_and_conv", lambda x: conv(mirrored(x), 4, "VALID"), "MirrorPad"),
    ("fuse_resize_and_conv", lambda x: conv(resized(x), 4), "ResizeBilinear"),
    ("fuse_resize_pad_and_conv", lambda x: conv(mirrored(resized(x)), 4, "VALID"), "ResizeBilinear"),
    ("merge_duplicate_nodes", lambda x: conv(x, 4) * conv(x, 4), "Conv2D"),
]


@pytest.mark.parametrize("transforms,model,op", REWRITES)
def test_rewrites_as_much_and_computes_the_same(tools, transforms, model, op):
    batch = 1 if transforms.startswith("fuse") else None
    graph, feeds = build(model, batch), {"x:0": IMAGES[:batch]}
    ours, expected = tools.both(graph, transforms)
    assert ops(ours)[op] == ops(expected)[op] < ops(graph)[op]
    assert ops(ours)["Exp"] == ops(expected)["Exp"]
    assert len(ours.node) <= len(expected.node)
    assert all(set(node.attr["dilations"].list.i) <= {1} for node in ours.node if "dilations" in node.attr)
    np.testing.assert_allclose(compute(ours, feeds), compute(graph, feeds), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("batch,fused", [(1, (2, 1)), (None, (0, 0))])
def test_fuse_convolutions_is_all_three_fusions_where_they_are_right(tools, batch, fused):
    graph = build(lambda x: conv(mirrored(conv(resized(conv(mirrored(resized(x)), 4)), 4)), 4), batch)
    ours = tools.ours(graph, "fuse_convolutions")
    assert (ops(ours)["FusedResizeAndPadConv2D"], ops(ours)["FusedPadConv2D"]) == fused
    feeds = {"x:0": IMAGES[:batch]}
    np.testing.assert_allclose(compute(ours, feeds), compute(graph, feeds), atol=1e-4)


def test_folded_weights_do_not_stay_for_a_control_edge(tools):
    def model(x):
        kernel = weights(3, 3, 3, 64)
        with tf.control_dependencies([tf.group(kernel)]):
            return tf.identity(fused_norm(tf.nn.conv2d(x, kernel, [1, 1, 1, 1], "SAME")))

    graph = build(model)
    ours = tools.ours(graph, "fold_old_batch_norms")
    assert ours.ByteSize() < graph.ByteSize()
    np.testing.assert_allclose(compute(ours), compute(graph), atol=1e-5)


def test_an_inner_input_can_still_be_fed(tools):
    graph = build(lambda x: x + conv(tf.multiply(weights(2, 12, 12, 3), 2.0, name="inner"), 3) * weights(3))
    ours = tools.ours(graph, "fold_constants fold_batch_norms rename_node(old_node_name=x, new_node_name=z)", "inner")
    assert ops(ours)["Mul"] == 1
    feeds = {"inner:0": IMAGES}
    np.testing.assert_allclose(
        compute(ours, {"z:0": IMAGES, **feeds}), compute(graph, {"x:0": IMAGES, **feeds}), atol=1e-5
    )


@pytest.mark.parametrize(
    "transforms,least_db",
    [
        ("remove_nodes(op=Identity) fold_constants fold_batch_norms merge_duplicate_nodes obfuscate_names", 100),
        ("insert_logging(first_n=0) sort_by_execution_order", 100),
        ("quantize_weights(minimum_size=16)", 30),
        ("quantize_nodes", 25),
    ],
)
def test_loops_and_branches_keep_working(tools, transforms, least_db):
    graph = build(looped)
    expected = compute(graph)
    assert np.sum((compute(tools.ours(graph, transforms)) - expected) ** 2) < np.sum(expected**2) / 10 ** (
        least_db / 10
    )


@pytest.mark.parametrize("arguments", ["", "(fallback_min=-30, fallback_max=30)", "(input_min=-1, input_max=1)"])
def test_quantizes_the_same_nodes_about_as_well(tools, arguments):
    graph = build(plain)
    ours, expected = tools.both(
        graph,
        EIGHTBIT_SCRIPT.format(arguments),
    )
    for op in "QuantizedConv2D", "QuantizedMatMul", "Conv2D", "MatMul":
        assert ops(ours)[op] == ops(expected)[op]
    assert bool(ops(ours)["RequantizationRange"]) == bool(ops(expected)["RequantizationRange"])
    feeds = {"x:0": np.round((IMAGES + 1) * 127.5).astype(np.uint8) if "input" in arguments else IMAGES}
    reference = compute(graph)
    # On these layers both round the same tensors to eight bits, on slightly different grids.
    assert sqnr(reference, compute(ours, feeds)) > sqnr(reference, compute(expected, feeds)) - 1


@pytest.mark.parametrize("percentiles", ["", ", min_percentile=20, max_percentile=30"])
def test_freezes_the_same_ranges(tools, capfd, percentiles):
    quantized = tools.ours(build(plain), "quantize_nodes")
    logging, expected = tools.both(quantized, LOG_RANGES)
    tools.assert_same(expected, logging, "--strict")
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(logging, name="")
        for scale in np.linspace(0.5, 1.5, 20):
            session.run("y:0", {"x:0": IMAGES * scale})
    log = tools.folder / "log.txt"
    log.write_text(capfd.readouterr().err)
    ours, expected = tools.both(quantized, f'freeze_requantization_ranges(min_max_log_file="{log}"{percentiles})')
    assert ops(quantized)["RequantizationRange"] > ops(ours)["RequantizationRange"] == 0
    tools.assert_same(expected, ours)


@pytest.mark.parametrize(
    "path,source,shape,result",
    [
        ("corpus/face_mask_ssd/face_mask_detection.pb", "data_1", [1, 260, 260, 3], "loc_branch_concat_1/concat"),
        ("trained/fashion_contrib_qat/frozen_eval.pb", "images", [4, 28, 28, 1], "logits"),
    ],
)
def test_the_eightbit_script_does_better_on_trained_models(tools, shared, path, source, shape, result):
    graph = tf.GraphDef.FromString((shared / path).read_bytes())
    graph.node.add(name="y", op="Identity", input=[result]).attr["T"].type = tf.float32.as_datatype_enum
    feeds = {source + ":0": np.random.RandomState(0).rand(*shape)}
    ours, expected = tools.both(graph, EIGHTBIT_SCRIPT.format(""), source)
    reference = compute(graph, feeds)
    assert sqnr(reference, compute(ours, feeds)) > sqnr(reference, compute(expected, feeds))
    assert ours.ByteSize() < expected.ByteSize()
