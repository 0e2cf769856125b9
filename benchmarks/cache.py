"""Where the benchmark keeps each network's files."""

import argparse
from dataclasses import dataclass
from pathlib import Path

APPLICATIONS = ["mobilenet_v1", "mobilenet_v2", "mobilenet_v3_large", "resnet50", "inception_v3"]
OTHER_SHAPES = ["ssd", "deeplab", "keyword", "transformer", "odd_channels"]


@dataclass(frozen=True)
class Files:
    folder: Path

    @property
    def samples(self) -> Path:
        return self.folder / "samples.npy"

    @property
    def frozen(self) -> Path:
        return self.folder / "float.pb"

    @property
    def eightbit(self) -> Path:
        return self.folder / "int8.pb"

    @property
    def tflite(self) -> Path:
        return self.folder / "int8.tflite"

    @property
    def onnx(self) -> Path:
        return self.folder / "int8.onnx"

    @property
    def unsigned_onnx(self) -> Path:
        return self.folder / "uint8.onnx"


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--networks", nargs="+", choices=APPLICATIONS + OTHER_SHAPES, default=APPLICATIONS)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/quantize-benchmarks")
    return parser
