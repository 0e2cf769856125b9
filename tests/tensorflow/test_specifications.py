"""Corners of TensorFlow's file formats that its writers seldom reach, against what its readers make of them."""

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import any_pb2, text_format
from tensorflow.core.protobuf import saved_model_pb2

v1 = tf.compat.v1
needs_tf2 = pytest.mark.skipif(tf.__version__.startswith("1."), reason="needs TensorFlow 2")


def computed(quantize, tmp_path, model, *flags):
    quantize("run", "--in", model, "--out", tmp_path / "out.npz", *flags)
    return np.load(tmp_path / "out.npz")


def constant_graph(dtype, dims, values):
    shape = "".join(f"dim {{ size: {size} }}" for size in dims)
    return f"""node {{ name: "c" op: "Const" attr {{ key: "dtype" value {{ type: {dtype} }} }}
        attr {{ key: "value" value {{ tensor {{ dtype: {dtype} tensor_shape {{ {shape} }} {values} }} }} }} }}"""


@pytest.mark.parametrize(
    "dtype, dims, values",
    [
        ("DT_STRING", [3], r'tensor_content: "\002\000\003abcde"'),
        ("DT_STRING", [3], 'string_val: ["a", "b"]'),
        ("DT_FLOAT", [2, 3], "float_val: [1, -inf, nan, 1e-3f]"),
        ("DT_FLOAT", [4], ""),
        ("DT_FLOAT", [0, 2], "float_val: 1"),
        ("DT_FLOAT", [2], "float_val: [1, 2, 3]"),
        ("DT_FLOAT", [1], r'tensor_content: "\000\000\200?" float_val: 2'),
        ("DT_HALF", [3], "half_val: [15360, 49152]"),
        ("DT_INT8", [3], "int_val: [-128, 0x7f]"),
        ("DT_UINT16", [2], "int_val: 65535"),
        ("DT_BOOL", [3], "bool_val: [f, True]"),
        ("DT_COMPLEX64", [3], "scomplex_val: [1, 2, 3, 4]"),
    ],
)
def test_constant(quantize, tmp_path, dtype, dims, values):
    text = constant_graph(dtype, dims, values)
    (tmp_path / "graph").write_text(text)
    quantize("transform", "--in", tmp_path / "graph", "--out", tmp_path / "copy.pb")
    copy = v1.GraphDef.FromString((tmp_path / "copy.pb").read_bytes())
    with tf.Graph().as_default(), v1.Session() as session:
        graphs = (text_format.Parse(text, v1.GraphDef()), copy)
        expected, copied = session.run([v1.import_graph_def(graph, return_elements=["c:0"])[0] for graph in graphs])
    np.testing.assert_array_equal(copied, expected)
    ours = computed(quantize, tmp_path, tmp_path / "graph", "--outputs", "c")["c"]
    np.testing.assert_array_equal(ours, expected.astype(ours.dtype))


DTYPES = ["float16", "float32", "float64", "int8", "uint8", "int16", "int32", "int64", "bool", "complex64", "S3"]


@pytest.mark.parametrize("version", [1, 2])
def test_checkpoint_of_every_type_in_parts(quantize, tmp_path, version):
    values = {dtype: (np.arange(600).reshape(2, 300) % 101).astype(dtype) for dtype in DTYPES}
    with tf.Graph().as_default(), v1.Session() as session:
        for dtype, value in values.items():
            tensor_type = tf.string if dtype == "S3" else tf.as_dtype(dtype)
            tf.raw_ops.VariableV2(shape=value.shape, dtype=tensor_type, name=dtype)
        (tmp_path / "graph").write_bytes(session.graph_def.SerializeToString())
        spans = [(0, 63), (63, 1), (64, 236)]
        parts = [
            (name, f"2 300 -:{at},{size}", value[:, at : at + size])
            for name, value in values.items()
            for at, size in spans
        ]
        names, slices, tensors = map(list, zip(*parts))
        save = (tf.raw_ops.SaveSlices, tf.raw_ops.SaveV2)[version - 1].__wrapped__
        session.run(save(str(tmp_path / "model"), names, slices, [tf.constant(tensor) for tensor in tensors]))
    ours = computed(quantize, tmp_path, tmp_path / "graph", "--outputs", ",".join(values))
    for dtype, value in values.items():
        np.testing.assert_array_equal(ours[dtype], value)


def save_v1_model(folder):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        y = tf.matmul(x, v1.Variable([[1.0], [2.0]]))
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder), {"x": x}, {"y": y})
    return saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())


def without_version(saved):
    saved.ClearField("saved_model_schema_version")
    return "saved_model.pb", saved.SerializeToString()


def as_text_with_an_expanded_any(saved):
    asset = any_pb2.Any()
    asset.Pack(saved.meta_graphs[0].saver_def)
    saved.meta_graphs[0].collection_def["own"].any_list.value.extend([asset])
    return "saved_model.pbtxt", text_format.MessageToString(saved).encode()


def behind_other_graphs(saved):
    for tags in (["serve"], ["serve", "gpu"]):
        saved.meta_graphs.add().CopyFrom(saved.meta_graphs[0])
        saved.meta_graphs[-1].meta_info_def.tags[:] = tags
    saved.meta_graphs[0].meta_info_def.tags[:] = ["train"]
    for other in (0, 2):
        saved.meta_graphs[other].ClearField("signature_def")
    return "saved_model.pb", saved.SerializeToString()


@pytest.mark.parametrize("respell", [without_version, as_text_with_an_expanded_any, behind_other_graphs])
def test_saved_model(quantize, tmp_path, respell):
    folder = tmp_path / "saved"
    name, content = respell(save_v1_model(folder))
    (folder / "saved_model.pb").unlink()
    (folder / name).write_bytes(content)
    with tf.Graph().as_default(), v1.Session() as session:
        v1.saved_model.load(session, ["serve"], str(folder))
    np.save(tmp_path / "x.npy", [[3.0, 4.0]])
    assert computed(quantize, tmp_path, folder, "--data", tmp_path / "x.npy")["y"].tolist() == [[11]]


@needs_tf2
def test_saved_model_with_variables_split_across_shards(quantize, tmp_path):
    module = tf.Module()
    module.w = tf.Variable(np.arange(3000, dtype=np.float32).reshape(2, 1500))
    serve = tf.function(lambda x: {"y": x @ module.w}, input_signature=[tf.TensorSpec([None, 2], name="x")])
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=tf.train.experimental.MaxShardSizePolicy(2000))
    tf.saved_model.save(module, str(tmp_path / "saved"), serve, options)
    assert len(list((tmp_path / "saved/variables").iterdir())) > 4
    np.save(tmp_path / "x.npy", np.eye(2))
    ours = computed(quantize, tmp_path, tmp_path / "saved", "--data", tmp_path / "x.npy")
    np.testing.assert_array_equal(ours["y"], module.w.numpy())


def test_function_with_a_type_parameter_is_refused(quantize, tmp_path):
    text = """
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
           attr { key: "shape" value { shape { dim { size: -1 } dim { size: 2 } } } } }
    node { name: "y" op: "Negate" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
    library { function {
      signature { name: "Negate" attr { name: "T" type: "type" }
                  input_arg { name: "a" type_attr: "T" } output_arg { name: "r" type_attr: "T" } }
      node_def { name: "n" op: "Neg" input: "a" attr { key: "T" value { placeholder: "T" } } }
      ret { key: "r" value: "n:y:0" } } }
    versions { producer: 27 }"""
    (tmp_path / "graph").write_text(text)
    done = quantize("--in", tmp_path / "graph", "--target", "float", "--out", tmp_path / "float.pb", status=2)
    assert "leaves the type of 'a' to its caller" in done.stderr
