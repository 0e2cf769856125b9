"""Writes quantize/options.py, the types of the keyword options, from the flags that the command defines."""

from __future__ import annotations

import importlib
import pathlib
import sys
from typing import Any

HEADER = '''"""The types of the keyword options. The build writes this file from the flags of the command."""

from __future__ import annotations

import os
from typing import Any, Callable, Iterable, Literal, Mapping, Optional, Protocol, Sequence, TypedDict, Union


class Array(Protocol):
    def __array__(self) -> Any: ...


Path = Union[str, "os.PathLike[str]"]
Data = Union[Path, Array, Mapping[str, Any], Iterable[Any], Callable[[], Iterable[Any]]]
'''

# The options that a function takes as parameters of their own, by subcommand.
PARAMETERS = {
    "": ["out"],
    "qat": ["out"],
    "run": ["data"],
    "verify": [],
    "transform": ["out", "passes"],
    "inspect": [],
    "bench": [],
    "diff": [],
}

# By the word that stands for the value in --help.
TYPES = {
    "DATA": "Data",
    "LABELS": "Path | Array | Iterable[int]",
    "HxW": "int | tuple[int, int]",
    **dict.fromkeys(["FILE", "DIR", "PATH"], "Path"),
    **dict.fromkeys(["TEXT", "GLOB", "NAME"], "str"),
    **dict.fromkeys(["INT", "UINT", "STEPS"], "int"),
    **dict.fromkeys(["FLOAT", "DB", "POINTS"], "float"),
}


def type_of(option: dict[str, Any]) -> str:
    if option["is_switch"]:
        return "bool"
    if option["type"].startswith("NAME="):
        return "Mapping[str, Any]"
    one = f"Literal{option['choices']}" if option["choices"] else TYPES.get(option["type"], "str | float")
    return f"{one} | Sequence[{one}]" if option["repeats"] else one


def main(package: pathlib.Path) -> None:
    # The module alone, since the package is not complete yet.
    sys.path.insert(0, str(package))
    core = importlib.import_module("_core")
    text = HEADER
    for command, parameters in PARAMETERS.items():
        text += f"\n\nclass {(command or 'quantize').title()}Options(TypedDict, total=False):\n"
        for option in core.describe_options(command):
            name = option["flag"].replace("-", "_")
            if name not in parameters:
                text += f"    {name}: Optional[{type_of(option)}]\n    {option['help']!r}\n"
    (package / "options.py").write_text(text)


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
