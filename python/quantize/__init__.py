"""Turns a TensorFlow model into a verified eight-bit one.

    result = quantize.quantize("saved_model", "int8.pb", calibration=samples)

Each function is a subcommand of `quantize`, and takes its flags as keywords: --weight-bits 4 is weight_bits=4.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _core
from ._request import Progress, Request, UserPass, documents
from .errors import Error, InputError, LimitError, NotFoundError, UnsupportedError, VerificationError
from .models import Model, ModelLike, load
from .results import Comparison, Endpoint, Layer, Result, TrainingResult, Verification

if TYPE_CHECKING:
    import numpy as np
    from typing_extensions import Unpack

    from . import options as types

__version__: str = _core.version
__all__ = [
    "Comparison",
    "Endpoint",
    "Error",
    "InputError",
    "Layer",
    "LimitError",
    "Model",
    "ModelLike",
    "NotFoundError",
    "Result",
    "TrainingResult",
    "UnsupportedError",
    "Verification",
    "VerificationError",
    "bench",
    "diff",
    "inspect",
    "load",
    "qat",
    "quantize",
    "run",
    "transform",
    "verify",
]


@documents("")
def quantize(
    model: ModelLike,
    out: str | os.PathLike[str] | None = None,
    *,
    progress: Progress | None = None,
    user_passes: Mapping[str, UserPass] | None = None,
    **options: Unpack[types.QuantizeOptions],
) -> Result:
    """Converts a model and verifies the result, which is also written to `out` if that is given."""
    loaded = load(model)
    return _core.convert(loaded._native, Request("", {"out": out, **options}, loaded, progress, user_passes))


@documents("qat")
def qat(
    model: ModelLike,
    out: str | os.PathLike[str],
    *,
    progress: Progress | None = None,
    **options: Unpack[types.QatOptions],
) -> TrainingResult:
    """Rewrites a training graph for quantization-aware training, and writes it and its checkpoint to a folder."""
    loaded = load(model)
    return _core.qat(loaded._native, Request("qat", {"out": out, **options}, loaded, progress))


@documents("run")
def run(
    model: ModelLike,
    data: types.Data | None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[types.RunOptions],
) -> dict[str, np.ndarray]:
    """Computes a model's outputs for all the samples."""
    from ._samples import from_npy

    loaded = load(model)
    outputs = _core.run(loaded._native, Request("run", {"data": data, **options}, loaded, progress))
    return {name: from_npy(npy) for name, npy in outputs.items()}


@documents("verify")
def verify(
    model: ModelLike,
    against: ModelLike,
    *,
    progress: Progress | None = None,
    **options: Unpack[types.VerifyOptions],
) -> Verification:
    """Compares the quantized model `against` with its float source, and raises VerificationError if it is too far."""
    loaded, candidate = load(model), load(against)
    return _core.verify(loaded._native, candidate._native, Request("verify", options, loaded, progress))


@documents("transform")
def transform(
    model: ModelLike,
    passes: Sequence[str],
    out: str | os.PathLike[str] | None = None,
    *,
    progress: Progress | None = None,
    user_passes: Mapping[str, UserPass] | None = None,
    **options: Unpack[types.TransformOptions],
) -> Result:
    """Runs the named passes, built in or among `user_passes`. The result is not verified."""
    loaded = load(model)
    named = {"passes": passes, "out": out, **options}
    return _core.transform(loaded._native, Request("transform", named, loaded, progress, user_passes))


@documents("inspect")
def inspect(model: ModelLike, **options: Unpack[types.InspectOptions]) -> dict[str, Any]:
    """Describes a model, as `quantize inspect --json` does."""
    loaded = load(model)
    return json.loads(_core.inspect(loaded._native, Request("inspect", options, loaded)))


@documents("bench")
def bench(model: ModelLike, **options: Unpack[types.BenchOptions]) -> dict[str, Any]:
    """Times a model, as `quantize bench --json` does."""
    loaded = load(model)
    return json.loads(_core.bench(loaded._native, Request("bench", options, loaded)))


@documents("diff")
def diff(before: ModelLike, after: ModelLike, **options: Unpack[types.DiffOptions]) -> str:
    """Compares two graphs by structure. The text is empty if they are the same."""
    first, second = load(before), load(after)
    return _core.diff(first._native, second._native, Request("diff", options, first))
