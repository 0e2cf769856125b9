"""Spells keyword options as the command's flags, so that one parser defines and checks them for both."""

from __future__ import annotations

import difflib
import functools
import os
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Callable, TypeVar

from . import _core
from .models import Model

if TYPE_CHECKING:
    from ._core import Array, Batch, Option

Progress = Callable[[str, int, int], object]
UserPass = Callable[[bytes], Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


@functools.lru_cache(maxsize=None)
def _options_of(command: str) -> dict[str, Option]:
    return {option["flag"].replace("-", "_"): option for option in _core.describe_options(command)}


def documents(command: str) -> Callable[[_Function], _Function]:
    """Adds a command's options to the docstring of a function."""

    def decorate(function: _Function) -> _Function:
        lines = [f"{name}: {option['help']}" for name, option in _options_of(command).items()]
        function.__doc__ = f"{function.__doc__}\n\n    Options:\n" + textwrap.indent("\n".join(lines), 8 * " ")
        return function

    return decorate


def _is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def _items(value: Any) -> list[Any]:
    plain = value.tolist() if hasattr(value, "tolist") else value
    return list(plain) if isinstance(plain, Iterable) and not isinstance(plain, (str, bytes)) else [plain]


def _spell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return os.fsdecode(value) if isinstance(value, (bytes, os.PathLike)) else str(value)


def _joined(value: Any) -> str:
    return ",".join("-1" if item is None else _spell(item) for item in _items(value))


class Request:
    """The options of one call. The native module reads its attributes."""

    def __init__(
        self,
        command: str,
        options: Mapping[str, Any],
        model: Model | None = None,
        progress: Progress | None = None,
        user_passes: Mapping[str, UserPass] | None = None,
    ) -> None:
        self.command = command
        self.words: list[bytes] = []
        # What the command would read from files. The native module does not copy these arrays.
        self.samples: dict[str, list[Batch]] = {}
        self.labels: Array | None = None
        self.progress = progress
        self.user_passes = {name: _on_bytes(run) for name, run in (user_passes or {}).items()}
        known = _options_of(command)
        interface = model._interface if model else {}
        if "inputs" in known and all(options.get(name) is None for name in ("inputs", "outputs", "set")):
            options = {**options, **interface}
        for name, value in options.items():
            if name not in known:
                hints = "".join(f"; did you mean '{hint}'?" for hint in difflib.get_close_matches(name, known, n=1))
                raise TypeError(f"there is no option '{name}'{hints}")
            if value is not None:
                self._add(name, known[name], value, interface.get("inputs", []))

    def _add(self, name: str, option: Option, value: Any, input_names: Sequence[str]) -> None:
        if option["type"] in ("DATA", "LABELS") and not _is_path(value):
            # Importing numpy takes longer than converting a small model, so only arrays pay for it.
            from . import _samples

            if option["type"] == "DATA":
                self.samples[name] = _samples.to_batches(value, input_names)
            else:
                self.labels = _samples.to_array(value if hasattr(value, "__array__") else list(value))
            return
        if option["is_switch"]:
            if value not in (True, False):
                raise TypeError(f"{name} is True or False, not {value!r}")
            self.words += [f"--{option['flag']}".encode()] if value else []
            return
        if isinstance(value, Mapping):
            texts = [f"{key}={_joined(item)}" for key, item in value.items()]
        else:
            texts = [_spell(item) for item in _items(value)] if option["repeats"] else [_joined(value)]
        self.words += [os.fsencode(f"--{option['flag']}={text}") for text in texts if text]


def _on_bytes(run: UserPass) -> Callable[[bytes], bytes | None]:
    def call(graph: bytes) -> bytes | None:
        result = run(graph)
        if result is None or isinstance(result, bytes):
            return result
        if not hasattr(result, "SerializeToString"):
            raise TypeError(f"a pass returns a GraphDef, its bytes or None, not {type(result).__name__}")
        return result.SerializeToString()

    return call
