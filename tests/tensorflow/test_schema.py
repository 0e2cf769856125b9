"""Our .proto files against TensorFlow's and ONNX's own descriptors."""

import pathlib
import subprocess

import pytest
import tensorflow as tf
from google.protobuf import descriptor_pb2, descriptor_pool
from tensorflow.core.framework import variable_pb2
from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2
from tensorflow.core.util import saved_tensor_slice_pb2
from tensorflow.python.training import checkpoint_state_pb2

ROOT = pathlib.Path(__file__).resolve().parents[2]
# Carried through binary files as unknown fields.
UNDECLARED = {"object_graph_def", "composite_tensor"}


def describe(field):
    kind = field.TYPE_BYTES if field.type == field.TYPE_STRING else field.type
    values = field.enum_type and {value.name: value.number for value in field.enum_type.values}
    return field.number, kind, field.is_repeated, values


@pytest.fixture
def pool(tmp_path):
    schemas = [str(path) for path in (ROOT / "rewriter/formats/schema").glob("*.proto")]
    subprocess.run(["protoc", f"-I{ROOT}", "--include_imports", f"-o{tmp_path / 'set'}", *schemas], check=True)
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file:
        pool.Add(file)
    return pool


@pytest.mark.skipif(not tf.__version__.startswith("2.22."), reason="the schemas follow TensorFlow 2.22")
def test_fields_are_tensorflows(pool):
    roots = (
        saved_model_pb2.SavedModel,
        variable_pb2.VariableDef,
        tensor_bundle_pb2.BundleHeaderProto,
        tensor_bundle_pb2.BundleEntryProto,
        saved_tensor_slice_pb2.SavedTensorSlices,
        checkpoint_state_pb2.CheckpointState,
    )
    pending = [(root.DESCRIPTOR, pool.FindMessageTypeByName(f"quantize.schema.{root.__name__}")) for root in roots]
    seen = set()
    while pending:
        theirs, ours = pending.pop()
        if theirs.full_name in seen:
            continue
        seen.add(theirs.full_name)
        fields = [field for field in theirs.fields if field.name not in UNDECLARED]
        assert {f.name: describe(f) for f in ours.fields} == {f.name: describe(f) for f in fields}, theirs.full_name
        pending += [(f.message_type, ours.fields_by_name[f.name].message_type) for f in fields if f.message_type]


def test_fields_are_onnxs(pool):
    """Ours declares only the fields and enumerators that we use."""
    onnx = pytest.importorskip("onnx")
    pending = [(onnx.ModelProto.DESCRIPTOR, pool.FindMessageTypeByName("quantize.schema.onnx.ModelProto"))]
    while pending:
        theirs, ours = pending.pop()
        for field in ours.fields:
            twin = theirs.fields_by_name[field.name]
            assert describe(field)[:3] == describe(twin)[:3], field.full_name
            assert field.GetOptions().packed == twin.GetOptions().packed, field.full_name
            if field.message_type:
                pending.append((twin.message_type, field.message_type))
        for enum in ours.enum_types:
            for value in enum.values:
                assert theirs.enum_types_by_name[enum.name].values_by_name[value.name].number == value.number
