"""Measures the error of `quantize` beside TensorFlow Lite and ONNX Runtime, and prints Markdown tables."""

import argparse
import hashlib
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import accuracy_cases
import accuracy_imagenet
import numpy as np
from accuracy_peers import PEERS, baselines
from accuracy_task import Score, Task

SETTINGS = {
    "fast": ["--effort=fast"],
    "default": [],
    "best": ["--effort=best"],
    "4-bit": ["--weight-bits=4"],
    "4-bit-best": ["--weight-bits=4", "--effort=best"],
}
REFINEMENTS = [
    "oversample_inputs",
    "equalize_channels",
    "clip_ranges",
    "correct_bias",
    "compensate_rounding",
    "recenter_layers",
]
# The guard is off, so that every layer is in integers and every result is written.
UNGUARDED = ["--all-integer", "--min-sqnr=-100"]
NOTICEABLE_DB = 0.5

# Scores by task, then by column.
Results = dict[str, dict[str, Score]]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


class Command:
    """Scores are kept by the executable and its flags, and by the bytes of the converted model."""

    def __init__(self, path: Path, threads: int) -> None:
        self.path, self.threads, self.version = path, threads, digest(path.read_bytes())

    def measure(self, task: Task, flags: list[str]) -> Score:
        return task.remembered(f"{self.version}-{digest(' '.join(flags).encode())}", lambda: self.convert(task, flags))

    def call(self, task: Task, *words: str) -> None:
        common = [f"--outputs={','.join(task.outputs)}", f"--threads={self.threads}"]
        done = subprocess.run([str(self.path), *words, *common], capture_output=True, text=True)
        if done.returncode != 0:
            raise SystemExit(f"{task.name}: quantize {' '.join(words)} exits with {done.returncode}\n{done.stderr}")

    def convert(self, task: Task, flags: list[str]) -> Score:
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder, "int8.pb")
            paths = [f"--in={task.model}", f"--out={model}", f"--calibration={task.samples.calibration}"]
            self.call(task, *paths, f"--inputs={task.input}", *UNGUARDED, *flags)
            return task.remembered(f"{self.version}-{digest(model.read_bytes())}", lambda: self.run(task, model))

    def run(self, task: Task, model: Path) -> Score:
        result = model.with_suffix(".npz")
        self.call(task, "run", f"--in={model}", f"--data={task.samples.test}", f"--out={result}")
        with np.load(result) as arrays:
            return task.score([arrays[name] for name in task.outputs])


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for cells in [header, ["---"] + ["---:"] * (len(header) - 1), *rows]:
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def figures(results: Results, measure: str, columns: list[str], digits: int) -> list[list[str]]:
    return [
        [name, *(f"{row[column][measure]:.{digits}f}" if measure in row[column] else "n/a" for column in columns)]
        for name, row in results.items()
    ]


def changes(results: Results, measure: str, column: str, base: str) -> dict[str, float]:
    """For the tasks that have a figure in both columns."""
    pairs = {name: (row[column].get(measure), row[base].get(measure)) for name, row in results.items()}
    return {name: a - b for name, (a, b) in pairs.items() if a is not None and b is not None}


def complete(results: Results, measure: str, columns: list[str]) -> Results:
    """Summaries cover only the tasks with a figure in every column, so that they can be compared."""
    return {name: row for name, row in results.items() if all(measure in row[column] for column in columns)}


def print_sqnr(results: Results, columns: list[str]) -> None:
    rows, shared = figures(results, "sqnr", columns, 1), complete(results, "sqnr", columns)
    if shared:
        medians = (statistics.median(row[column]["sqnr"] for row in shared.values()) for column in columns)
        rows.append([f"**Median of {len(shared)}**", *(f"{median:.1f}" for median in medians)])
        for peer in PEERS:
            gains = (statistics.median(changes(shared, "sqnr", column, peer).values()) for column in columns)
            rows.append([f"**Median gain over {peer}**", *(f"{gain:+.1f}" for gain in gains)])
    print_table(["SQNR, dB", *columns], rows)


def print_top1(results: Results, columns: list[str]) -> None:
    labelled = complete(results, "top1", ["Float"])
    rows, shared = figures(labelled, "top1", columns, 2), complete(labelled, "top1", columns)
    for group in [shared] if len(shared) == len(labelled) else [shared, labelled]:
        losses = [changes(group, "top1", column, "Float").values() for column in columns]
        means = [f"{statistics.mean(loss):+.2f}" if loss and len(loss) == len(group) else "n/a" for loss in losses]
        rows.append([f"**Mean change of {len(group)}**", *means])
    if labelled:
        print_table(["Top-1, %", *columns], rows)


def print_ablation(results: Results, columns: list[str]) -> None:
    rows = []
    for column in columns:
        gains = changes(results, "sqnr", "default", column)
        values, names = list(gains.values()), sorted(gains, key=gains.__getitem__)
        counts = (sum(sign * value > NOTICEABLE_DB for value in values) for sign in (1, -1))
        averages = (f"{average:+.2f}" for average in (statistics.median(values), statistics.mean(values)))
        extremes = (f"{gains[name]:+.1f} {name}" for name in (names[-1], names[0]))
        rows.append([column, *averages, *map(str, counts), *extremes])
    print_table(["Gain from, dB", "Median", "Mean", "Helps", "Hurts", "Most", "Least"], rows)


def report(tasks: Iterable[Task], command: Command, settings: list[str], ablate: bool) -> None:
    ablations = {name: [f"--without={name}"] for name in REFINEMENTS} if ablate else {}
    if ablate:
        ablations["all six"] = [f"--without={','.join(REFINEMENTS)}"]
    flags = {name: SETTINGS[name] for name in settings} | ablations
    results: Results = {}
    for task in tasks:
        print(f"measuring {task.name}", file=sys.stderr, flush=True)
        row = results[task.name] = baselines(task) | {name: command.measure(task, flags[name]) for name in flags}
        for peer in PEERS:
            if "refusal" in row[peer]:
                print(f"{task.name}: {peer} refuses: {row[peer]['refusal']}", file=sys.stderr)
    if not results:
        print("skipped: --only names none of these models")
        return
    print_sqnr(results, [*PEERS, *settings])
    print_top1(results, ["Float", *PEERS, *settings])
    if ablate:
        print_ablation(results, list(ablations))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, help="the folder with the cases.py that describes third-party models")
    parser.add_argument("--images", type=Path, help="a folder of ImageNet images, named like n01440764_tench.JPEG")
    parser.add_argument("--only", nargs="+", default=[], metavar="MODEL")
    parser.add_argument("--settings", nargs="*", choices=list(SETTINGS), default=["default", "best"])
    parser.add_argument("--ablate", action="store_true", help="also leave out each refinement at default effort")
    parser.add_argument("--quantize", type=Path, default=Path(__file__).resolve().parents[1] / "build/bin/quantize")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/quantize-accuracy")
    arguments = parser.parse_args()
    if arguments.ablate and "default" not in arguments.settings:
        parser.error("--ablate needs default among --settings")
    if not arguments.quantize.is_file():
        parser.error(f"{arguments.quantize} does not exist; build it, or give --quantize")
    command = Command(arguments.quantize.resolve(), arguments.threads)
    has_cases = arguments.cases and (arguments.cases / "cases.py").exists()
    for source, folder, reason in [
        (accuracy_cases, has_cases and arguments.cases, "third-party models: no --cases folder with a cases.py"),
        (accuracy_imagenet, arguments.images, "ImageNet networks: no --images"),
    ]:
        if folder:
            report(source.tasks(folder, arguments.cache, arguments.only), command, arguments.settings, arguments.ablate)
        else:
            print(f"skipped the {reason}")


if __name__ == "__main__":
    main()
