"""Times our file and each runtime's own quantized model in that runtime, in turns, and prints a Markdown table."""

import argparse
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import peers
from cache import Files, argument_parser
from inference import print_row


@dataclass(frozen=True)
class Contest:
    load: Callable[[Path, np.ndarray, int], peers.Runner]
    # The file of the runtime's own tool, which prepare.py made.
    theirs: Callable[[Files], Path]
    # The name of ours, and the flags that give it the same type of weights.
    ours: str
    flags: tuple[str, ...] = ()


CONTESTS = {
    "tflite": Contest(peers.xnnpack, lambda files: files.tflite, "quantize.tflite"),
    "tflite_expanded": Contest(peers.xnnpack, lambda files: files.tflite, "expanded.tflite", ("--expand-hard-swish",)),
    "onnx_uint8": Contest(peers.onnx_runtime, lambda files: files.unsigned_onnx, "quantize.onnx"),
    "onnx_int8": Contest(peers.onnx_runtime, lambda files: files.onnx, "signed.onnx", ("--signed-weights",)),
    "openvino_uint8": Contest(peers.open_vino, lambda files: files.unsigned_onnx, "quantize.onnx"),
    "openvino_int8": Contest(peers.open_vino, lambda files: files.onnx, "signed.onnx", ("--signed-weights",)),
}


def export(quantize: Path, files: Files, contest: Contest) -> Path:
    """Random weights amplify rounding error, so the accuracy guard is off."""
    path = files.folder / contest.ours
    if not path.exists() or path.stat().st_mtime < quantize.stat().st_mtime:
        paths = [f"--in={files.frozen}", f"--out={path}", f"--calibration={files.samples}"]
        # The peers' files are made for one image, and OpenVINO is slower on a batch of open size.
        sizes = ",".join(map(str, np.load(files.samples)[:1].shape))
        flags = [f"--input-shape=input={sizes}", "--all-integer", "--min-sqnr=-100", "--effort=fast", *contest.flags]
        subprocess.run([str(quantize), *paths, *flags], check=True, stdout=subprocess.DEVNULL)
    return path


def time_in_turns(runners: list[peers.Runner], seconds: float) -> list[float]:
    """The median milliseconds of each. A turn's first call is not timed: it wakes the threads and fills the caches."""
    times: list[list[float]] = [[] for _ in runners]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for run, own in zip(runners, times, strict=True):
            run()
            for _ in range(3):
                start = time.perf_counter()
                run()
                own.append(time.perf_counter() - start)
    return [1000 * statistics.median(own) for own in times]


def compare(arguments: argparse.Namespace, files: Files, contest: Contest) -> list[str]:
    sample = np.load(files.samples)[:1]
    paths = [export(arguments.quantize, files, contest), contest.theirs(files)]
    ours, theirs = time_in_turns([contest.load(path, sample, arguments.threads) for path in paths], arguments.seconds)
    return [f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}"]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--quantize", type=Path, default=Path(__file__).parents[1] / "build/bin/quantize")
    parser.add_argument("--contests", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=3, help="for each row")
    arguments = parser.parse_args()
    print_row(["Runtime", "Network", "Our file, ms", "Its own, ms", "Ratio"])
    print_row(["---"] * 5)
    for name in arguments.contests:
        for network in arguments.networks:
            print_row([name, network, *compare(arguments, Files(arguments.cache / network), CONTESTS[name])])


if __name__ == "__main__":
    main()
