"""Golden files for regression tests, in pytest or any other framework."""

from __future__ import annotations

import os
import pathlib
from typing import TYPE_CHECKING

from . import _core
from ._request import Request, documents
from .models import Message
from .results import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from . import options as types


@documents("diff")
def assert_matches_golden(
    actual: Result | bytes | Message | str | os.PathLike[str],
    golden: str | os.PathLike[str],
    *,
    update: bool | None = None,
    **options: Unpack[types.DiffOptions],
) -> None:
    """Fails with a diff unless a model has the structure and constants of the one in a golden file.

    With `update`, or by default if the environment has UPDATE_GOLDENS=1, a golden file that is missing or differs is
    written instead. One that ends in .txt is a listing, one in .pbtxt a text graph, and any other the model's bytes.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    if isinstance(actual, Result):
        data = actual.data
    elif isinstance(actual, (str, os.PathLike)):
        data = pathlib.Path(actual).read_bytes()
    else:
        data = actual if isinstance(actual, bytes) else actual.SerializeToString()
    mismatch = _core.compare_with_golden(data, os.fsencode(golden), update, Request("diff", options))
    if mismatch:
        raise AssertionError(f"the model does not match its golden file:\n{mismatch}")
