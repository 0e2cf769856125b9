"""Eightbit graphs made from third-party models, with no data, run in stock TensorFlow."""

import gzip
import pathlib

import numpy as np
import pytest
import tensorflow as tf

pytestmark = pytest.mark.slow
v1 = tf.compat.v1


@pytest.fixture
def convert(quantize, shared, tmp_path):
    def run(model, *flags):
        quantize("--in", shared / model, "--out", tmp_path / "out.pb", *flags)
        return read_graph(tmp_path / "out.pb")

    return run


def read_graph(path):
    return v1.GraphDef.FromString(path.read_bytes())


def evaluate(graph, outputs, feeds):
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(graph, name="")
        return session.run([name + ":0" for name in outputs], {name + ":0": value for name, value in feeds.items()})


def sqnr(expected, actual):
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2))


def read_fashion(name, offset):
    path = pathlib.Path(f"/usr/share/datasets/fashion-mnist/t10k-{name}-ubyte.gz")
    if not path.exists():
        pytest.skip("the package dataset-fashion-mnist is not installed")
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=offset)


@pytest.mark.parametrize("model, in_float", [("mobilenet_v1", 89.6), ("mobilenet_v3", 90.6), ("contrib_qat", 89.2)])
def test_a_training_graph_keeps_its_accuracy(convert, model, in_float):
    images = read_fashion("images-idx3", 16).reshape(-1, 28, 28, 1).astype("f") / 255
    (scores,) = evaluate(convert(f"trained/fashion_{model}/graph.pbtxt"), ["probabilities"], {"images": images})
    accuracy = 100 * np.mean(scores.argmax(1) == read_fashion("labels-idx1", 8))
    print(f"{model}: {accuracy:.2f}%")
    assert accuracy > in_float - 0.5


@pytest.mark.parametrize(
    "model, source, network",
    [("mobilenet_v3", "fifo_queue_Dequeue", "MobilenetV3"), ("inception_v3", "random_normal", "InceptionV3")],
)
def test_random_weights_give_a_graph_with_a_free_batch(convert, model, source, network):
    graph = convert(f"seeds/{model}_train/graph.pbtxt", "--random-weights")
    (placeholder,) = (node for node in graph.node if node.op == "Placeholder")
    batch, *sample = (dim.size for dim in placeholder.attr["shape"].shape.dim)
    assert (placeholder.name, batch) == (source, -1)
    (scores,) = evaluate(
        graph, [f"{network}/Predictions/Reshape_1"], {source: np.random.RandomState(0).rand(2, *sample)}
    )
    np.testing.assert_allclose(scores.sum(1), [1, 1], rtol=1e-4)


def test_a_detector_keeps_both_outputs_and_has_integer_depthwise_layers(convert, shared):
    model, outputs = "seeds/ssd_mobilenet_qat/frozen_fake_quant.pb", ["Squeeze", "convert_scores"]
    graph = convert(model)
    op_of = {node.name: node.op for node in graph.node}
    assert {op_of[node.input[0]] for node in graph.node if node.op == "DepthwiseConv2dNative"} == {"Dequantize"}
    feeds = {"normalized_input_image_tensor": np.random.RandomState(0).uniform(-1, 1, (1, 300, 300, 3))}
    for expected, actual in zip(evaluate(read_graph(shared / model), outputs, feeds), evaluate(graph, outputs, feeds)):
        assert sqnr(expected, actual) > 20


@pytest.mark.parametrize("model", ["kws_dnn_s/DNN_S.pb", "kws_ds_cnn_s/DS_CNN_S.pb", "kws_lstm_s/LSTM_S.pb"])
def test_a_keyword_model_takes_wav_files(convert, shared, model):
    feeds = {"wav_data": min((shared / "data/speech_commands_wav/yes").iterdir()).read_bytes()}
    (expected,) = evaluate(read_graph(shared / "corpus" / model), ["labels_softmax"], feeds)
    assert sqnr(expected, evaluate(convert("corpus/" + model), ["labels_softmax"], feeds)[0]) > 15


def test_dilated_convolutions_take_any_length(convert, shared):
    model = "corpus/hey_snips_dilated/hey_snips_3.pb"
    graph = convert(model)
    for length in (80, 131):
        feeds = {"inputs": np.random.RandomState(0).randn(length, 40)}
        assert (
            sqnr(evaluate(read_graph(shared / model), ["logits"], feeds)[0], evaluate(graph, ["logits"], feeds)[0]) > 20
        )


def test_a_cascade_with_loops_finds_the_same_face(convert, shared):
    model = "corpus/mtcnn_frozen/mtcnn.pb"
    with tf.Graph().as_default(), v1.Session() as session:
        photo = session.run(tf.image.decode_jpeg((shared / "data/photos/astronaut.jpg").read_bytes()))
    feeds = {"input": photo[..., ::-1], "min_size": 40, "thresholds": [0.6, 0.7, 0.9], "factor": 0.709}
    (expected,) = evaluate(read_graph(shared / model), ["box"], feeds)
    assert len(expected) == 1
    np.testing.assert_allclose(evaluate(convert(model), ["box"], feeds)[0], expected, atol=5)
