"""Times a conversion through Python against the same one by the command.

Takes a model, its samples as .npy, and the number of rounds. Needs PYTHONPATH=build/python.
"""

from __future__ import annotations

import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Callable

import numpy as np
import quantize

COMMAND = pathlib.Path(__file__).resolve().parents[1] / "build/bin/quantize"


def main(model: str, samples: str, rounds: int, out: pathlib.Path) -> None:
    array = np.load(samples)
    flags = ["--in", model, "--calibration", samples, "--out", str(out)]
    ways: dict[str, Callable[[], object]] = {
        "command": lambda: subprocess.run([COMMAND, *flags], check=True, capture_output=True),
        "Python, from a file": lambda: quantize.quantize(model, out, calibration=samples),
        "Python, from an array": lambda: quantize.quantize(model, out, calibration=array),
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(rounds):
        for name, convert in ways.items():
            start = time.perf_counter()
            convert()
            times[name].append(time.perf_counter() - start)
    for name, seconds in times.items():
        median = statistics.median(seconds)
        excess = median / statistics.median(times["command"]) - 1
        print(f"{name:24}{median:8.3f} s {excess:+7.1%}, the first time {seconds[0]:.3f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], sys.argv[2], int(sys.argv[3]), pathlib.Path(folder, "int8.pb"))
