"""Times the engine and its peers in turns, on the networks that prepare.py made, and prints a Markdown table."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
from cache import Files, argument_parser

PEERS = ["OpenVINO", "XNNPACK", "ONNX Runtime"]
# OpenVINO can be held to an instruction set; the other peers cannot.
ONEDNN_NAMES = {"avx2": "AVX2", "avx_vnni": "AVX2_VNNI"}
SECONDS_PER_TURN = 0.15
# Long enough for a runtime's idle threads to stop spinning.
SECONDS_BETWEEN_TURNS = 0.1


def median_ms(run: peers.Runner) -> float:
    run()
    times: list[float] = []
    while sum(times) < SECONDS_PER_TURN or len(times) < 5:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def export(quantize: Path, files: Files) -> None:
    """Random weights amplify rounding error, so the accuracy guard is off."""
    paths = [f"--in={files.frozen}", f"--out={files.eightbit}", f"--calibration={files.samples}"]
    flags = ["--all-integer", "--min-sqnr=-100", "--effort=fast"]
    subprocess.run([str(quantize), *paths, *flags], check=True, stdout=subprocess.DEVNULL)


def bench(arguments: argparse.Namespace, files: Files, batch: int = 1) -> dict[str, Any]:
    command = [arguments.quantize, "bench", "--json", "--in", files.eightbit, f"--threads={arguments.threads}"]
    command += [f"--batch={batch}", f"--seconds={2 * SECONDS_PER_TURN}"] + (
        [f"--isa={arguments.isa}"] if arguments.isa else []
    )
    report: dict[str, Any] = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return report


def peer_timers(arguments: argparse.Namespace, files: Files) -> list[tuple[str, Callable[[], float]]]:
    """OpenVINO reads both of the other peers' files, and counts with the faster."""
    entries = [("OpenVINO", peers.open_vino, files.onnx), ("OpenVINO", peers.open_vino, files.tflite)]
    if not arguments.isa:
        entries += [("XNNPACK", peers.xnnpack, files.tflite), ("ONNX Runtime", peers.onnx_runtime, files.onnx)]
    sample = np.load(files.samples)[:1]
    timers: list[tuple[str, Callable[[], float]]] = []
    for name, load, path in entries:
        try:
            run = load(path, sample, arguments.threads)
            run()
            timers.append((name, partial(median_ms, run)))
        except Exception as error:
            print(f"{name} cannot run {path}: {error}", file=sys.stderr)
    return timers


def compare(arguments: argparse.Namespace, files: Files) -> list[str]:
    timers = peer_timers(arguments, files)
    reports, turns = [], []
    for _ in range(arguments.rounds):
        row = []
        for _, timer in timers:
            row.append(timer())
            time.sleep(SECONDS_BETWEEN_TURNS)
        turns.append(row)
        reports.append(bench(arguments, files))
    best: dict[str, float] = {}
    for (name, _), milliseconds in zip(timers, np.median(turns, axis=0), strict=True):
        best[name] = min(milliseconds, best.get(name, milliseconds))
    ours = statistics.median(report["median_ms"] for report in reports)
    share = statistics.median(report["share_of_peak"] for report in reports)
    cells = [f"{best[name]:.3f}" if name in best else "" for name in PEERS]
    return [f"{ours:.3f}", *cells, f"{min(best.values()) / ours:.2f}x", f"{share:.0%}"]


def per_image(arguments: argparse.Namespace, files: Files) -> list[str]:
    turns = [
        [bench(arguments, files, batch)["median_ms"] / batch for batch in arguments.batches]
        for _ in range(arguments.rounds)
    ]
    return [f"{milliseconds:.3f}" for milliseconds in np.median(turns, axis=0)]


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--quantize", type=Path, default=Path(__file__).parents[1] / "build/bin/quantize")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--isa", choices=ONEDNN_NAMES, help="hold the engine and OpenVINO to this instruction set")
    parser.add_argument("--batches", type=int, nargs="+", help="print the engine's time per image at these batch sizes")
    arguments = parser.parse_args()
    if arguments.isa:
        os.environ["ONEDNN_MAX_CPU_ISA"] = ONEDNN_NAMES[arguments.isa]

    if arguments.batches:
        measure, header = per_image, [f"Batch {batch}, ms per image" for batch in arguments.batches]
    else:
        measure, header = compare, ["quantize, ms", *PEERS, "Over the best peer", "Share of peak"]
    print_row(["Network", *header])
    print_row(["---"] * (len(header) + 1))
    for name in arguments.networks:
        files = Files(arguments.cache / name)
        if not files.eightbit.exists() or files.eightbit.stat().st_mtime < arguments.quantize.stat().st_mtime:
            export(arguments.quantize, files)
        print_row([name, *measure(arguments, files)])


if __name__ == "__main__":
    main()
