"""The runtimes that the engine is measured against. Each function loads a model and returns a call that runs it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import openvino
from ai_edge_litert.interpreter import Interpreter

Runner = Callable[[], object]

onnxruntime.disable_telemetry_events()


def xnnpack(model: Path, sample: np.ndarray, threads: int) -> Runner:
    interpreter = Interpreter(model_path=str(model), num_threads=threads)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], sample)
    return lambda: interpreter.invoke()


def onnx_runtime(model: Path, sample: np.ndarray, threads: int) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feeds = {session.get_inputs()[0].name: sample}
    return lambda: session.run(None, feeds)


def open_vino(model: Path, sample: np.ndarray, threads: int) -> Runner:
    # Left to itself, OpenVINO computes the float parts in bfloat16 where the processor has it.
    settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    request.set_input_tensor(openvino.Tensor(sample))
    return lambda: request.infer(share_outputs=True)
