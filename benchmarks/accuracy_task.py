"""A model with its samples and its float results, and how a quantized result is scored against them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# One array per output, with the samples joined along the first axis.
Outputs = list[np.ndarray]
# "sqnr", and "top1" if there are labels; or "refusal" alone.
Score = dict[str, Any]


@dataclass(frozen=True)
class Samples:
    folder: Path

    @property
    def calibration(self) -> Path:
        return self.folder / "calibration.npy"

    @property
    def test(self) -> Path:
        return self.folder / "test.npy"

    @property
    def labels(self) -> np.ndarray | None:
        path = self.folder / "labels.npy"
        return np.load(path) if path.exists() else None

    def save(self, calibration: np.ndarray, test: np.ndarray, labels: np.ndarray | None) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if labels is not None:
            np.save(self.folder / "labels.npy", labels)
        np.save(self.calibration, calibration)
        np.save(self.test, test)


@dataclass(frozen=True)
class Task:
    name: str
    folder: Path
    samples: Samples
    # What `quantize` is given.
    model: Path
    input: str
    outputs: list[str]
    # What TensorFlow and the peers are given: a frozen GraphDef, with the names of its input and output tensors.
    frozen: Callable[[], tuple[Any, str, list[str]]]

    @property
    def expected(self) -> Path:
        return self.folder / "float.npz"

    def float_outputs(self) -> Outputs:
        return list(np.load(self.expected).values())

    def score(self, actual: Outputs) -> Score:
        result = {"sqnr": min(sqnr(*pair) for pair in zip(self.float_outputs(), actual, strict=True))}
        labels = self.samples.labels
        if labels is not None:
            result["top1"] = 100 * float(np.mean(actual[0].reshape(len(labels), -1).argmax(1) == labels))
        return result

    def remembered(self, key: str, measure: Callable[[], Score]) -> Score:
        path = self.folder / f"{key}.json"
        if not path.exists():
            path.write_text(json.dumps(measure()))
        score: Score = json.loads(path.read_text())
        return score


def sqnr(expected: np.ndarray, actual: np.ndarray) -> float:
    if not np.isfinite(actual).all():
        return -np.inf
    signal = expected.astype(np.float64)
    with np.errstate(divide="ignore"):
        return float(10 * np.log10(np.sum(signal**2) / np.sum((signal - actual.reshape(signal.shape)) ** 2)))
