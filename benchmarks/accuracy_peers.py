"""Runs a task in float TensorFlow, and quantizes and runs it with the peers' own tools."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
import prepare
import tensorflow as tf
from accuracy_task import Outputs, Score, Task
from ai_edge_litert.interpreter import Interpreter
from cache import Files

onnxruntime.disable_telemetry_events()


def run_samples(task: Task, run: Callable[[np.ndarray], Outputs]) -> Outputs:
    results = [run(np.array(sample[None])) for sample in np.load(task.samples.test, mmap_mode="r")]
    return [np.concatenate(column) for column in zip(*results, strict=True)]


def run_float(task: Task) -> Outputs:
    graph, input_name, output_names = task.frozen()
    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        tf.import_graph_def(graph, name="")
        return run_samples(task, lambda sample: session.run(output_names, {input_name: sample}))


def as_function(task: Task, sample: np.ndarray) -> Any:
    graph, input_name, output_names = task.frozen()
    return tf.compat.v1.wrap_function(
        lambda x: tf.import_graph_def(graph, {input_name: x}, output_names),
        [tf.TensorSpec(sample.shape, sample.dtype, "input")],
    )


def run_tflite(task: Task, function: Any, calibration: np.ndarray) -> Outputs:
    path = Files(task.folder).tflite
    prepare.write_tflite(function, calibration, path)
    interpreter = Interpreter(model_path=str(path), num_threads=1)
    interpreter.allocate_tensors()
    (source,), results = interpreter.get_input_details(), interpreter.get_output_details()

    def run(sample: np.ndarray) -> Outputs:
        interpreter.set_tensor(source["index"], sample)
        interpreter.invoke()
        return [interpreter.get_tensor(result["index"]) for result in results]

    return run_samples(task, run)


def run_onnx(task: Task, function: Any, calibration: np.ndarray) -> Outputs:
    path = Files(task.folder).onnx
    prepare.write_onnx(function, calibration, path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [tensor.name for tensor in function.outputs]
    return run_samples(task, lambda sample: session.run(names, {function.inputs[0].name: sample}))


PEERS = {"TensorFlow Lite": run_tflite, "ONNX Runtime": run_onnx}


def measure(task: Task, peer: str) -> Score:
    calibration = np.load(task.samples.calibration)
    function = as_function(task, calibration[:1])
    try:
        outputs = PEERS[peer](task, function, calibration)
    except Exception as error:  # The peers' errors share no narrower base.
        return {"refusal": " ".join(str(error).split())[:400] or type(error).__name__}
    return task.score(outputs)


def baselines(task: Task) -> dict[str, Score]:
    """The scores of float and of each peer."""
    task.folder.mkdir(parents=True, exist_ok=True)
    if not task.expected.exists():
        np.savez(task.expected, *run_float(task))
    scores = {peer: task.remembered(peer, functools.partial(measure, task, peer)) for peer in PEERS}
    return {"Float": task.score(task.float_outputs()), **scores}
