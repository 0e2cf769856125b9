"""Loading a model from whatever form it has."""

from __future__ import annotations

import os
import pathlib
import shutil
import tempfile
import weakref
from typing import Any, Protocol, Union

from . import _core
from .results import Result


class Model:
    """A parsed model, as `load` returns it. It can be used many times, and from several threads at once."""

    def __init__(self, native: _core.Model, interface: dict[str, list[str]] | None = None) -> None:
        self._native = native
        self._interface = interface or {}


class Message(Protocol):
    """A GraphDef, a MetaGraphDef or an ONNX ModelProto."""

    def SerializeToString(self) -> bytes: ...


class Graph(Protocol):
    """A tf.Graph."""

    def as_graph_def(self) -> Any: ...


class Function(Protocol):
    """A concrete function, a tf.function with an input signature, or a Keras model."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...


ModelLike = Union[Model, Result, str, "os.PathLike[str]", bytes, bytearray, memoryview, Message, Graph, Function]


def _load_function(function: Any) -> Model:
    from ._tensorflow import export

    # The checkpoint is read on demand, so its folder lives as long as the model.
    folder = pathlib.Path(tempfile.mkdtemp(prefix="quantize-"))
    try:
        path, interface = export(function, folder)
        model = Model(_core.read_model(os.fsencode(path)), interface)
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(model, shutil.rmtree, folder, ignore_errors=True)
    return model


def load(source: ModelLike) -> Model:
    """Parses a model. Every function that takes a model calls this, so it pays only to use one several times."""
    if isinstance(source, Model):
        return source
    if isinstance(source, Result):
        return load(source.data)
    if isinstance(source, (str, os.PathLike)):
        return Model(_core.read_model(os.fsencode(source)))
    if isinstance(source, (bytes, bytearray, memoryview)):
        return Model(_core.parse_model(bytes(source)))
    if hasattr(source, "SerializeToString"):
        return load(source.SerializeToString())
    if hasattr(source, "as_graph_def"):
        return load(source.as_graph_def())
    if callable(source) and any(hasattr(source, mark) for mark in ("captured_inputs", "input_signature", "layers")):
        return _load_function(source)
    raise TypeError(
        f"a model is a path, bytes, a GraphDef, a concrete function or a Keras model, not {type(source).__name__}"
    )
