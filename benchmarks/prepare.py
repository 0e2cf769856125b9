"""Builds the networks and quantizes them with the peers' own tools. What is already in the cache is kept."""

import tempfile
from pathlib import Path
from typing import Any

import networks
import numpy as np
import onnxruntime
import tensorflow as tf
import tf2onnx
from cache import Files, argument_parser
from onnxruntime import quantization
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


class SampleReader(quantization.CalibrationDataReader):
    def __init__(self, name: str, samples: np.ndarray) -> None:
        self.feeds = iter({name: sample[None]} for sample in samples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def freeze(model: Any, batch: int | None) -> Any:
    spec = tf.TensorSpec((batch, *model.input_shape[1:]), name="input")
    return convert_variables_to_constants_v2(
        tf.function(lambda x: model(x, training=False)).get_concrete_function(spec)
    )


def write_tflite(function: Any, samples: np.ndarray, path: Path) -> None:
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None]] for sample in samples)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    path.write_bytes(converter.convert())


def write_float_onnx(function: Any, path: Path) -> str:
    """Returns the name of the input."""
    inputs, outputs = ([tensor.name for tensor in tensors] for tensors in (function.inputs, function.outputs))
    tf2onnx.convert.from_graph_def(
        function.graph.as_graph_def(), input_names=inputs, output_names=outputs, opset=17, output_path=str(path)
    )
    quantization.quant_pre_process(str(path), str(path), skip_symbolic_shape=True)
    return str(inputs[0])


def quantize_onnx(source: Path, input_name: str, samples: np.ndarray, path: Path, signed: bool = True) -> None:
    """Unsigned activations and symmetric per-channel weights. Signed ones are what ONNX Runtime runs fastest on x86."""
    quantization.quantize_static(
        source,
        path,
        SampleReader(input_name, samples),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8 if signed else quantization.QuantType.QUInt8,
        extra_options={"WeightSymmetric": True},
    )


def write_onnx(function: Any, samples: np.ndarray, path: Path, unsigned_path: Path | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "float.onnx"
        input_name = write_float_onnx(function, source)
        quantize_onnx(source, input_name, samples, path)
        if unsigned_path:
            quantize_onnx(source, input_name, samples, unsigned_path, signed=False)


def main() -> None:
    arguments = argument_parser(__doc__).parse_args()
    onnxruntime.disable_telemetry_events()
    for name in arguments.networks:
        files = Files(arguments.cache / name)
        if files.unsigned_onnx.exists():
            continue
        files.folder.mkdir(parents=True, exist_ok=True)
        model, samples = networks.build(name)
        np.save(files.samples, samples)
        files.frozen.write_bytes(freeze(model, None).graph.as_graph_def().SerializeToString())
        single = freeze(model, 1)
        write_tflite(single, samples, files.tflite)
        write_onnx(single, samples, files.onnx, files.unsigned_onnx)


if __name__ == "__main__":
    main()
