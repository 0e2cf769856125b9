"""Turns arrays and iterables into the batches that the native module takes."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ._core import Array, Batch

_TYPE_NAMES = {"float16": "half", "float32": "float", "float64": "double"}


def to_array(value: Any, *, copy: bool = False) -> Array:
    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        if not all(isinstance(item, (str, bytes)) for item in array.flat):
            raise TypeError(f"samples must be numbers or strings, not {type(value).__name__} of objects")
        return "string", array.shape, [item.encode() if isinstance(item, str) else bytes(item) for item in array.flat]
    dtype = np.dtype(np.float32) if array.dtype.name == "bfloat16" else array.dtype.newbyteorder("=")
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise TypeError(f"samples cannot be of type {dtype}")
    array = np.array(array, dtype, order="C") if copy else np.require(array, dtype, ["C", "A"])
    return _TYPE_NAMES.get(dtype.name, dtype.name), array.shape, array


def from_npy(npy: bytes) -> np.ndarray:
    return np.load(io.BytesIO(npy))


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, np.generic)


def _to_batch(item: Any, input_names: Sequence[str], *, copy: bool) -> Batch:
    if isinstance(item, Mapping):
        named = list(item.items())
    elif isinstance(item, (list, tuple)) and any(map(_is_array, item)):
        named = list(zip(input_names if len(input_names) == len(item) else [""] * len(item), item))
    else:
        named = [("", item)]
    return [(name, to_array(value, copy=copy)) for name, value in named]


def _is_endless(data: object) -> bool:
    tf = sys.modules.get("tensorflow")
    if tf is None or not isinstance(data, tf.data.Dataset):
        return False
    return bool(data.cardinality() == tf.data.INFINITE_CARDINALITY)


def to_batches(data: Any, input_names: Sequence[str]) -> list[Batch]:
    """`input_names` gives the order of a batch that is a list, where that is not the graph's own."""
    if _is_array(data) or isinstance(data, Mapping):
        return [_to_batch(data, input_names, copy=False)]
    items = data() if callable(data) else data
    if isinstance(items, bytes) or not isinstance(items, Iterable):
        raise TypeError(f"samples are a path, an array, a dict of arrays or an iterable, not {type(items).__name__}")
    if _is_endless(items):
        raise ValueError("this dataset repeats forever; give a part of it, such as dataset.take(100)")
    # A generator may fill the same buffer again for its next item.
    return [_to_batch(item, input_names, copy=not isinstance(items, (list, tuple))) for item in items]
