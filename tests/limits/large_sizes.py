"""Checks that time and memory grow in proportion to the input, by running each case at a tenth and at full size.

Usage: large_sizes.py [CASE...]
"""

import os
import pathlib
import subprocess
import sys
import tempfile

import numpy as np
from graph_text import FLOAT, call, const, function, node, placeholder

ROOT = pathlib.Path(__file__).resolve().parents[2]
BINARY = os.environ.get("QUANTIZE_BINARY", ROOT / "build/bin/quantize")
EXAMPLE = ROOT / "golden_graphs/example"
# Ten times the input may cost this much more. Caches account for some of it; a quadratic step would take 100.
MOST_GROWTH = 40


def weights(folder, megabytes):
    """Dense layers of 16 MiB each."""
    from google.protobuf import text_format
    from tensorflow.core.framework import graph_pb2

    width, random, tip = 2048, np.random.default_rng(0), "x"
    with open(folder / "model", "wb") as file:
        file.write(text_format.Parse(placeholder(-1, width), graph_pb2.GraphDef()).SerializeToString())
        for layer in range(round(megabytes * 1e6 / (4 * width**2))):
            text = const(f"w{layer}", [width, width], [0]) + node(f"m{layer}", "MatMul", tip, f"w{layer}", T=FLOAT)
            part = text_format.Parse(text, graph_pb2.GraphDef())
            tensor = part.node[0].attr["value"].tensor
            tensor.ClearField("float_val")
            tensor.tensor_content = ((random.random((width, width), np.float32) - 0.5) * (12 / width) ** 0.5).tobytes()
            file.write(part.SerializeToString())
            tip = f"m{layer}"
    np.save(folder / "x.npy", random.standard_normal((16, width), np.float32))
    return ["--in", "model", "--calibration", "x.npy"]


def write_chain(folder, steps):
    (folder / "model").write_text(placeholder(-1, 4) + node("t0", "Identity", "x", T=FLOAT) + "".join(steps))
    np.save(folder / "x.npy", np.random.default_rng(0).standard_normal((16, 4), np.float32))
    return ["--in", "model", "--calibration", "x.npy"]


def chain(folder, nodes):
    """Ops that no pass removes."""
    ops = ("Sin", "Sinh")
    return write_chain(folder, (node(f"t{i + 1}", ops[i % 2], f"t{i}", T=FLOAT) for i in range(nodes)))


def layers(folder, nodes):
    """Dense layers that pass their input on, so that the error stays small."""
    steps = (
        const(f"w{i}", [4, 4], np.roll(np.eye(4), 1 + i % 3, 1).flat)
        + node(f"m{i}", "MatMul", f"t{i}", f"w{i}", T=FLOAT)
        + node(f"t{i + 1}", "Relu", f"m{i}", T=FLOAT)
        for i in range(nodes // 3)
    )
    return write_chain(folder, steps)


def functions(folder, count):
    library = "".join(function(f"f{i}") for i in range(count))
    return write_chain(
        folder, [*(call(f"t{i + 1}", f"f{i}", f"t{i}") for i in range(count)), f"library {{ {library} }}"]
    )


def example_samples(count):
    samples = np.load(EXAMPLE / "samples.npy")
    return samples[np.arange(count) % len(samples)]


def samples(folder, count, order="C"):
    np.save(folder / "x.npy", np.asarray(example_samples(count), order=order))
    return ["--in", EXAMPLE, "--calibration", "x.npy", "--validation", "x.npy"]


def fortran(folder, count):
    return samples(folder, count, "F")


def files(folder, count):
    (folder / "data").mkdir()
    for number, sample in enumerate(example_samples(count)):
        np.save(folder / f"data/{number}.npy", sample)
    return ["--in", EXAMPLE, "--calibration", "data", "--validation", "data"]


SIZES = {
    weights: 1000,
    chain: 100_000,
    layers: 30_000,
    functions: 20_000,
    samples: 10_000,
    fortran: 10_000,
    files: 10_000,
}


def measure(case, size):
    """Processor seconds and peak megabytes of a conversion."""
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        command = [BINARY, *case(folder, size), "--out", "out.pb", "--threads", "1"]
        # A child of this process would start with this one's peak.
        subprocess.run(
            ["time", "-o", "cost", "-f", "%U %S %M", *command], cwd=folder, check=True, stdout=subprocess.DEVNULL
        )
        user, system, kilobytes = map(float, (folder / "cost").read_text().split())
        return np.array([user + system, kilobytes / 1000])


def main():
    out_of_proportion = []
    for case, size in SIZES.items():
        if sys.argv[1:] and case.__name__ not in sys.argv[1:]:
            continue
        small, large = measure(case, size // 10), measure(case, size)
        costs = [f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in (large, small)]
        print(f"{case.__name__:10}{size:8}: {costs[0]}; a tenth: {costs[1]}", flush=True)
        if (large > MOST_GROWTH * small).any():
            out_of_proportion.append(case.__name__)
    if out_of_proportion:
        sys.exit(f"out of proportion: {', '.join(out_of_proportion)}")


if __name__ == "__main__":
    main()
