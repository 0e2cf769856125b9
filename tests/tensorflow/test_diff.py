"""`quantize diff` on what TensorFlow writes."""

import re

import pytest
from conftest import ROOT

tf = pytest.importorskip("tensorflow")


def assert_same(done):
    assert done.returncode == 0, done.stdout + done.stderr


def definitions():
    from tensorflow.python.framework import op_def_registry

    return op_def_registry.get if hasattr(op_def_registry, "get") else op_def_registry.get_registered_ops().get


def test_knows_the_defaults_of_every_op_that_it_lists(quantize, tmp_path):
    text = (ROOT / "docs/ops.md").read_text() + (ROOT / "rewriter/ops/default_attributes.cc").read_text()
    known = [op for op in map(definitions(), sorted(set(re.findall(r"\b[A-Z]\w+", text)))) if op]
    assert len(known) > 300
    bare, full = tf.compat.v1.GraphDef(), tf.compat.v1.GraphDef()
    for op in known:
        bare.node.add(name=op.name, op=op.name)
        node = full.node.add(name=op.name, op=op.name)
        for attr in op.attr:
            if attr.HasField("default_value"):
                node.attr[attr.name].CopyFrom(attr.default_value)
    (tmp_path / "bare.pb").write_bytes(bare.SerializeToString())
    (tmp_path / "full.pbtxt").write_text(str(full))
    assert_same(quantize("diff", tmp_path / "bare.pb", tmp_path / "full.pbtxt", status=None))
    quantize("diff", tmp_path / "bare.pb", tmp_path / "full.pbtxt", "--strict", status=1)

    # What add_default_attributes fills in, this TensorFlow must accept.
    filled = tmp_path / "filled.pb"
    quantize(f"--in_graph={tmp_path}/bare.pb", f"--out_graph={filled}", "--transforms=add_default_attributes")
    for ours, theirs in zip(tf.compat.v1.GraphDef.FromString(filled.read_bytes()).node, full.node):
        if not set(ours.attr) <= set(theirs.attr):
            pytest.fail(f"{ours.op} has no {set(ours.attr) - set(theirs.attr)}")


@pytest.mark.skipif(tf.__version__ < "2", reason="needs TensorFlow 2")
def test_two_exports_differ_only_where_the_model_does(quantize, tmp_path):
    def export(name, weight=1.0, activation=tf.nn.relu):
        module = tf.Module()
        module.w = tf.Variable([[weight, 2.0]], name="w")
        module.f = tf.function(lambda x: activation(x @ module.w), input_signature=[tf.TensorSpec([None, 1])])
        tf.saved_model.save(module, str(tmp_path / name), signatures=module.f)
        return tmp_path / name

    first = export("first")
    assert_same(quantize("diff", first, export("again"), status=None))
    assert "1 became 1.5" in quantize("diff", first, export("trained", weight=1.5), status=1).stdout
    assert "= Tanh(" in quantize("diff", first, export("edited", activation=tf.tanh), status=1).stdout
