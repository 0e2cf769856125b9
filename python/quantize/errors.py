"""The exceptions that the library raises."""

from __future__ import annotations

import re


class Error(Exception):
    """The base of all the others."""


class InputError(Error, ValueError):
    """A model, data or an option is malformed, or they do not fit together."""


class NotFoundError(Error, FileNotFoundError):
    """A file, or a tensor of a checkpoint, is missing."""


class UnsupportedError(Error, NotImplementedError):
    """The model is valid, but holds something that cannot be run or written."""


class LimitError(Error, MemoryError):
    """The work needs more memory than there is, or than a limit allows."""


class VerificationError(Error):
    """The result is too far from its source. Nothing was written but the report."""


_BY_STATUS_CODE = {
    "ABORTED": VerificationError,
    "NOT_FOUND": NotFoundError,
    "RESOURCE_EXHAUSTED": LimitError,
    "UNIMPLEMENTED": UnsupportedError,
}


def _from_status(code: str, message: str) -> Error:
    """Spells the flags that a message names as keywords, except inside a quoted command."""
    flag_or_command = r"`[^`]*`|(?<![\w/.-])--([a-z][a-z0-9-]*)"
    spelled = re.sub(flag_or_command, lambda found: (found[1] or "").replace("-", "_") or found[0], message)
    return _BY_STATUS_CODE.get(code, InputError)(spelled)
