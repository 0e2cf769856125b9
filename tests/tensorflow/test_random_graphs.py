"""The random graphs of tests/property, and what they convert to, compute in their real runtimes what we compute.

$QUANTIZE_SEEDS chooses the graphs. If $QUANTIZE_GRAPH_FOLDER is set, those that property_test saved there are taken.
"""

import functools
import os
import pathlib
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from inference_support import IS_TF1, v1

# As a share of the largest activation.
ROUNDING = 2e-5
# Two steps of a grid that spans the activations. TensorFlow Lite and ONNX Runtime round in their own ways, which shows
# even where a source is quantized already and converts without error.
OTHER_ARITHMETIC = 2 * 2 / 255


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if "QUANTIZE_GRAPH_FOLDER" in os.environ:
        return pathlib.Path(os.environ["QUANTIZE_GRAPH_FOLDER"])
    command = pathlib.Path(os.environ.get("QUANTIZE_BINARY", pathlib.Path(__file__).parents[2] / "build/bin/quantize"))
    path = tmp_path_factory.mktemp("graphs")
    environment = {"QUANTIZE_SEEDS": "1000:100", **os.environ, "QUANTIZE_GRAPH_FOLDER": str(path)}
    subprocess.run([str(command.with_name("property_test"))], env=environment, check=True, timeout=3600)
    return path


def has_cpu_kernel(node):
    """A source may hold what only a GPU or oneDNN runs, or what TensorFlow 1.14 lacks. A result never does."""
    strides, dilations = (node.attr[name].list.i if name in node.attr else [1] * 4 for name in ("strides", "dilations"))
    if node.op == "DepthwiseConv2dNative" and (strides[1] != strides[2] or max(dilations) > 1):
        return False
    return "data_format" not in node.attr or node.attr["data_format"].s != b"NCHW"


def run_tensorflow(path, trials, names, optimizes=True):
    graph = v1.GraphDef.FromString(path.read_bytes())
    inputs = [node.name for node in graph.node if node.op == "Placeholder"]
    config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = not optimizes
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        tf.import_graph_def(graph, name="")
        fetches = [name + ":0" for name in names]
        return [session.run(fetches, {name + ":0": feeds[name] for name in inputs}) for feeds in trials]


run_unoptimized = functools.partial(run_tensorflow, optimizes=False)


def run_tflite(path, trials, names):
    results = []
    for feeds in trials:
        runner = tf.lite.Interpreter(model_path=str(path), num_threads=1).get_signature_runner()
        outputs = runner(**{name: feeds[name] for name in runner.get_input_details()})
        results.append([outputs[name] for name in names])
    return results


def run_onnx(path, trials, names):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options)
    return [session.run(names, {entry.name: feeds[entry.name] for entry in session.get_inputs()}) for feeds in trials]


def recorded(arrays, side):
    """The arrays of each trial, by name."""
    return [{key.split("/")[2]: arrays[key] for key in arrays if key.startswith(f"{side}/{i}/")} for i in range(2)]


def distance(a, b, peaks):
    pairs = [(x[name], y[name], peak) for x, y, peak in zip(a, b, peaks) for name in y]
    return np.max([np.abs(x - y).max() / peak if x.shape == y.shape else np.inf for x, y, peak in pairs])


def fault_of(path, run):
    arrays = np.load(f"{path}.npz")
    ours, peaks = recorded(arrays, "out"), [arrays[f"peak/{i}"] for i in range(2)]
    names = sorted(ours[0])
    try:
        theirs = [dict(zip(names, results)) for results in run(path, recorded(arrays, "in"), names)]
    except Exception as error:
        return f"{path.name}: {str(error)[:300]}"
    # A runtime may round a value to the code next to ours. That moves a result about as far as quantizing it did.
    allowed = (ROUNDING if path.suffix == ".pb" else OTHER_ARITHMETIC) + 2 * distance(
        ours, recorded(arrays, "float"), peaks
    )
    actual = distance(theirs, ours, peaks)
    return None if actual <= allowed else f"{path.name}: off by {actual:.2g} of the peak, over {allowed:.2g}"


def optimizer_breaks_source(path):
    source = path.with_name(path.name.split(".")[0] + ".source.pb")
    return bool(fault_of(source, run_tensorflow)) and not fault_of(source, run_unoptimized)


def check(paths, run):
    faults = {path: fault_of(path, run) for path in sorted(paths)}
    faults = [
        fault
        for path, fault in faults.items()
        if fault
        and not (run is run_tensorflow and optimizer_breaks_source(path) and not fault_of(path, run_unoptimized))
    ]
    print(f"{len(paths)} graphs")
    assert paths
    assert not faults, "\n".join(faults)


@pytest.mark.skipif(IS_TF1, reason="sources hold ops of TensorFlow 2")
def test_sources_mean_the_same_to_tensorflow(folder):
    def runs(path):
        return all(map(has_cpu_kernel, v1.GraphDef.FromString(path.read_bytes()).node))

    # Grappler fails on some valid graphs, such as a grouped convolution with a bias. It must not on our results.
    check(list(filter(runs, folder.glob("*.source.pb"))), run_unoptimized)


@pytest.mark.parametrize("target", ["float", "eightbit", "classic"])
def test_results_run_in_tensorflow(folder, target):
    check(list(folder.glob(f"*.{target}.pb")), run_tensorflow)


@pytest.mark.skipif(IS_TF1, reason="TensorFlow 1.14 has no int8 interpreter")
def test_results_run_in_tensorflow_lite(folder):
    check(list(folder.glob("*.tflite")), run_tflite)


def test_results_run_in_onnx_runtime(folder):
    pytest.importorskip("onnxruntime")
    check(list(folder.glob("*.onnx")), run_onnx)
