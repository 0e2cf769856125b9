"""Small training graphs for the tests of `quantize qat`, and ways to run them."""

import contextlib
import pathlib

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf import text_format

BATCH = 8


class Net:
    """Layers over seeded variables, so that nets of one architecture start alike."""

    def __init__(self, norm="fused", resource=False, training=True):
        self.norm, self.resource, self.training = norm, resource, training

    def variable(self, name, shape, mean=0.0, deviation=0.4, trainable=True):
        seed = sum(f"{tf.get_variable_scope().name}/{name}".encode())
        value = tf.constant_initializer(np.random.RandomState(seed).normal(mean, deviation, shape))
        return tf.get_variable(name, shape, initializer=value, trainable=trainable, use_resource=self.resource)

    def batch_norm(self, x):
        shape = x.shape.as_list()[-1:]
        gamma, beta = self.variable("gamma", shape, 0.6, 0.6), self.variable("beta", shape)
        moving = [self.variable(name, shape, mean, 0.1, False) for name, mean in (("mean", 0), ("variance", 1))]

        def normalize(training):
            if self.norm == "fused":
                return tuple(
                    tf.nn.fused_batch_norm(x, gamma, beta, *([] if training else moving), is_training=training)
                )
            statistics = tf.nn.moments(x, [0, 1, 2]) if training else [tf.identity(v) for v in moving]
            return (tf.nn.batch_normalization(x, *statistics, beta, gamma, 1e-3), *statistics)

        if self.training is False:
            return normalize(False)[0]
        if self.training is True:
            y, *statistics = normalize(True)
        else:
            y, *statistics = tf.cond(self.training, lambda: normalize(True), lambda: normalize(False))
        for variable, statistic in zip(moving, statistics):
            tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, tf.assign_sub(variable, 0.3 * (variable - statistic)))
        return y

    def conv(self, name, x, channels, size=1):
        with tf.variable_scope(name):
            weights = self.variable("weights", [size, size, x.shape.as_list()[-1], channels])
            return self.batch_norm(tf.nn.conv2d(x, weights, [1] * 4, "SAME"))

    def depthwise(self, name, x):
        with tf.variable_scope(name):
            weights = self.variable("weights", [3, 3, x.shape.as_list()[-1], 2])
            return self.batch_norm(tf.nn.depthwise_conv2d(x, weights, [1] * 4, "SAME"))

    def dense(self, name, x, units, transposed=False):
        shape = [x.shape.as_list()[-1], units]
        with tf.variable_scope(name):
            weights = self.variable("weights", shape[::-1] if transposed else shape)
            return tf.matmul(x, weights, transpose_b=transposed) + self.variable("bias", [units], deviation=0)

    def logits(self, images):
        """Hard-swish, a depthwise multiplier, pooling, a gate, a skip, a concatenation, and one layer used twice."""
        x = self.conv("stem", images, 4, size=3)
        x = x * tf.nn.relu6(x + 3) / 6
        x = tf.nn.max_pool(tf.nn.relu6(self.depthwise("depthwise", x)), [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
        x = x * tf.reshape(tf.sigmoid(self.dense("gate", tf.reduce_mean(x, [1, 2]), 8)), [-1, 1, 1, 8])
        x = x + self.conv("skip", x, 8)
        x = tf.concat([tf.nn.relu(self.conv("left", x, 3)), tf.nn.relu(self.conv("right", x, 5))], 3)
        x = tf.reduce_mean(x, [1, 2])
        for _ in range(2):
            x = tf.tanh(self.dense("shared", x, 8))
        return self.dense("head", x, 3, transposed=True)


@contextlib.contextmanager
def control_flow(functional):
    from tensorflow.python.ops import control_flow_util

    before, control_flow_util.ENABLE_CONTROL_FLOW_V2 = control_flow_util.ENABLE_CONTROL_FLOW_V2, functional
    yield
    control_flow_util.ENABLE_CONTROL_FLOW_V2 = before


def minimize(loss, optimizer, frozen):
    """Names the gradient of variable v as the optimizer gets it "gradient/v"."""
    variables = [v for v in tf.trainable_variables() if not (frozen and v.name.startswith(frozen))]
    gradients = tf.clip_by_global_norm(tf.gradients(loss, variables), 1.0)[0]
    gradients = [tf.identity(g, "gradient/" + v.op.name) for g, v in zip(gradients, variables)]
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        if optimizer == "manual":
            tf.group([tf.assign_sub(v, 0.05 * g) for g, v in zip(gradients, variables)], name="train_op")
        else:
            kind = {"adam": tf.train.AdamOptimizer, "adagrad": tf.train.AdagradOptimizer}[optimizer]
            tf.group(kind(0.01).apply_gradients(zip(gradients, variables)), name="train_op")


def build(folder, norm="fused", resource=False, switch=None, optimizer="adam", towers=1, frozen=None, device=None):
    """Saves a training graph. With several towers, "logits" is a further one in inference mode."""
    with tf.Graph().as_default(), control_flow(switch == "if"), tf.device(device and device()):
        images = tf.placeholder(tf.float32, [None, 6, 6, 2], "images")
        labels = tf.placeholder(tf.int32, [None], "labels")
        net = Net(norm, resource, tf.placeholder(tf.bool, [], "is_training") if switch else True)
        with tf.variable_scope("", reuse=tf.AUTO_REUSE):
            if towers == 1:
                logits = tf.identity(net.logits(images), "logits")
            else:
                logits = tf.concat([net.logits(part) for part in tf.split(images, towers)], 0)
                probe = tf.placeholder(tf.float32, [None, 6, 6, 2], "probe")
                tf.identity(Net(norm, resource, False).logits(probe), "logits")
        penalty = tf.add_n([tf.nn.l2_loss(v) for v in tf.trainable_variables() if "weights" in v.name])
        loss = tf.identity(tf.losses.sparse_softmax_cross_entropy(labels, logits) + 0.01 * penalty, "loss")
        if optimizer:
            minimize(loss, optimizer, frozen)
        return save(folder, sharded=bool(device))


def save(folder, sharded=False):
    """Writes the default graph, and a checkpoint of its initial values."""
    folder.mkdir()
    initializer = tf.global_variables_initializer()
    saver = tf.train.Saver(sharded=sharded)
    tf.train.write_graph(tf.get_default_graph(), str(folder), "graph.pbtxt")
    meta = saver.export_meta_graph(str(folder / "model.ckpt.meta"))
    with tf.Graph().as_default(), tf.Session() as session:
        local = tf.train.import_meta_graph(meta, clear_devices=True)
        session.run(initializer.name)
        local.save(session, str(folder / "model.ckpt"), write_meta_graph=False)
    return folder


def read_graph(path):
    path = pathlib.Path(path)
    if path.suffix == ".pb":
        return tf.GraphDef.FromString(path.read_bytes())
    return text_format.Parse(path.read_text(), tf.GraphDef())


@contextlib.contextmanager
def restored(folder, target=""):
    checkpoint = tf.train.latest_checkpoint(str(folder))
    with tf.Graph().as_default():
        saver = tf.train.import_meta_graph(checkpoint + ".meta")
        with tf.Session(target) as session:
            saver.restore(session, checkpoint)
            yield session, saver


def feeds(session, seed=0, training=True):
    random = np.random.RandomState(seed)
    values = {"images:0": random.normal(size=[BATCH, 6, 6, 2]).astype("f"), "labels:0": random.randint(3, size=BATCH)}
    if any(op.name == "is_training" for op in session.graph.get_operations()):
        values["is_training:0"] = training
    return values


def train(session, steps, first=0):
    for step in range(first, first + steps):
        session.run("train_op", feeds(session, step))


def delivered_gradients(session):
    """What reaches the optimizer, by variable."""
    names = [op.name for op in session.graph.get_operations() if op.name.startswith("gradient/")]
    return session.run({name.split("/", 1)[1]: name + ":0" for name in names}, feeds(session, 99))


def true_gradients(session, names):
    """What TensorFlow derives from the loss as it is now."""
    variables = {v.op.name: v for v in tf.trainable_variables()}
    gradients = tf.gradients(session.graph.get_tensor_by_name("loss:0"), [variables[name] for name in names])
    return session.run(dict(zip(names, tf.clip_by_global_norm(gradients, 1.0)[0])), feeds(session, 99))


def ranges(session):
    return session.run({v.op.name: v for v in tf.global_variables() if v.op.name.endswith("act_quant/range")})


def run_frozen(path, output, values):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(read_graph(path), name="")
        return session.run(output, values)
