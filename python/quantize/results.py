"""What the functions of the package return."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from . import _core


@dataclass(frozen=True)
class Comparison:
    """How near one tensor of a result is to that of its source."""

    name: str
    sqnr_db: float | None  # For real values.
    agreement: float | None  # For classes, indices and text: the share of equal elements.
    unverified: str  # Why this proves nothing; empty if it does.


@dataclass(frozen=True)
class Verification:
    samples: int
    source: str  # Such as "held-out calibration samples".
    comparisons: list[Comparison]
    worst_sqnr_db: float | None  # None if nothing real was compared.
    top1_percent: tuple[float, float] | None  # Of the source and of the result, if there were labels.


@dataclass(frozen=True)
class Endpoint:
    """An input or an output."""

    name: str
    dtype: str
    shape: list[int] | None  # -1 is an open size, and None an unknown rank.


@dataclass(frozen=True)
class Layer:
    name: str
    op: str
    is_integer: bool
    reason: str  # Why it is float.


@dataclass(frozen=True)
class Result:
    """A converted model. It can be given to any function that takes a model."""

    data: bytes = field(repr=False)
    inputs: list[Endpoint]
    outputs: list[Endpoint]
    layers: list[Layer] = field(repr=False)
    notes: list[str]  # What was chosen on the caller's behalf.
    verification: Verification

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model, all or nothing. A graph is written as text if the name ends in .pbtxt."""
        _core.save(self.data, os.fsencode(path))


@dataclass(frozen=True)
class TrainingResult:
    """What a rewrite for quantization-aware training added."""

    weight_quantizers: int
    activation_quantizers: int
    checkpoint_name: str  # In the output folder; empty if the model had no checkpoint.
    notes: list[str]
