"""Input beyond each limit of docs/limits.md gets a refusal that names it, within little memory and time."""

import io
import os
import re
import struct
import zipfile
import zlib

import numpy as np
import pytest
from graph_text import FLOAT, call, const, doubling, function, ints, nested_calls, node, placeholder, shape

X = placeholder(-1, 2)
CONVERT = ("--in", "model", "--out", "out.pb")
RUN = ("run", "--in", "model", "--data", "x.npy", "--out", "out.npz")


def endless_loop():
    text = (
        X + ints("all", 0, 1) + node("top", "Max", "x", "all", T=FLOAT) + node("true", "Equal", "top", "top", T=FLOAT)
    )
    text += node("enter", "Enter", "x", T=FLOAT, frame_name='s: "loop"')
    text += node("always", "Enter", "true", T="type: DT_BOOL", frame_name='s: "loop"', is_constant="b: true")
    text += node("merge", "Merge", "enter", "next", T=FLOAT, N="i: 2") + node("cond", "LoopCond", "always", "^merge")
    text += node("switch", "Switch", "merge", "cond", T=FLOAT) + node("next", "NextIteration", "switch:1", T=FLOAT)
    return text + node("y", "Exit", "switch", T=FLOAT)


def nested_loops(depth):
    text, tip = X, "x"
    for level in range(2 * depth):
        attrs = {"frame_name": f's: "loop{level}"'} if level < depth else {}
        text += node(f"n{level}", "Enter" if attrs else "Exit", tip, T=FLOAT, **attrs)
        tip = f"n{level}"
    return text + node("y", "Neg", tip, T=FLOAT)


def size_from_data(*dims):
    """Fills a tensor whose size only a run reveals."""
    text = X + ints("sizes", *dims) + ints("all", 0, 1) + node("top", "Max", "x", "all", T=FLOAT)
    text += node("one", "Cast", "top", SrcT=FLOAT, DstT="type: DT_INT32")
    return text + node("dims", "Mul", "sizes", "one", T="type: DT_INT32") + node("y", "Fill", "dims", "top", T=FLOAT)


def long_list():
    text = X + const("size", [], [1 << 30], "DT_INT32") + const("first", [], [0], "DT_INT32")
    text += node("array", "TensorArrayV3", "size", dtype=FLOAT)
    text += node("write", "TensorArrayWriteV3", "array", "first", "x", "array:1", T=FLOAT)
    return text + node("y", "TensorArrayReadV3", "array", "first", "write", dtype=FLOAT)


def nested_binary(depth):
    def field(number, content):
        size, length = len(content), b""
        while size >= 128:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        return bytes([number << 3 | 2]) + length + bytes([size]) + content

    entry = b""
    for _ in range(depth):
        entry = field(2, field(10, field(2, entry)))
    return field(1, field(1, b"a") + field(2, b"NoOp")) + field(1, field(1, b"b") + field(5, entry))


ADD = node("y", "AddV2", "x", "c", T=FLOAT)
MODELS = {
    "stored tensor": (X + const("c", [1 << 20, 1 << 20], [1]) + ADD, "limit of 8 GiB"),
    "overflowing size": (X + const("c", [1 << 62, 4], [1]) + ADD, "limit of 8 GiB"),
    "constants together": (X + "".join(const(f"c{i}", [1 << 30], [1]) for i in range(3)), "limit of 8 GiB"),
    "stored axes": (X + const("c", [1] * 255, [1]) + ADD, "limit is 254"),
    "computed axes": (X + const("s", [999], [1], "DT_INT32") + node("y", "Reshape", "x", "s", T=FLOAT), "limit is 254"),
    "computed tensor": (
        X + ints("m", 1, 1 << 30, 4) + const("c", [], [1]) + node("y", "Fill", "m", "c", T=FLOAT),
        "limit of 8 GiB",
    ),
    "input": (placeholder(1, 1 << 20, 1 << 20) + node("y", "Neg", "x", T=FLOAT), "limit of 8 GiB"),
    "outputs": (placeholder(-1, -1) + node("y", "Unpack", "x", T=FLOAT, num="i: 1000000000"), "limit of 65536"),
    "nested text": (X + "node { " + "attr { value { func { " * 10**5, "too deep"),
    "nested unknown field": (X + "later { " * 10**5, "too deep"),
    "nested unknown list": (X + "later: " + "[" * 10**6, "too deep"),
    "nested binary": (nested_binary(1000), "limit of 100 levels"),
    "call depth": (nested_calls(257, 1), "limit of 256"),
    "inlining growth": (nested_calls(64, 2), "limit of 2000000 nodes"),
    "recursion": (X + call("y", "f", "x") + f"library {{ {function('f', 'g')} {function('g', 'f')} }}", "calls itself"),
    "folding growth": (doubling(64), "limit of 8 GiB"),
}
RUNS = {
    "loop iterations": (endless_loop(), "after 1000000 iterations"),
    "loop nesting": (nested_loops(1000), "limit is 64 levels"),
    "tensor sized by data": (size_from_data(1 << 20, 1 << 20), "limit for a tensor is 8 GiB"),
    "tensor beyond the memory": (size_from_data(1 << 15, 1 << 15), "does not fit in memory"),
    "list": (long_list(), "limit is 16777216"),
}


@pytest.mark.parametrize("case", MODELS)
def test_model_beyond_a_limit(space, case):
    model, message = MODELS[case]
    (space / "model").write_bytes(model.encode() if isinstance(model, str) else model)
    assert message in space.refusal(*CONVERT, "--outputs", "y", seconds=2)


@pytest.mark.parametrize("case", RUNS)
def test_run_beyond_a_limit(space, case):
    model, message = RUNS[case]
    (space / "model").write_text(model)
    np.save(space / "x.npy", np.ones((1, 2)))
    assert message in space.refusal(*RUN, "--outputs", "y")


def test_calls_at_the_depth_limit_are_inlined(space):
    (space / "model").write_text(nested_calls(256, 1))
    np.save(space / "x.npy", [[1.0, 2.0]])
    space.run(*RUN, "--outputs", "y")
    assert np.load(space / "out.npz")["y"].tolist() == [[1, 2]]


def test_batch(space):
    (space / "model").write_text(placeholder(1 << 28, 2) + const("c", [1 << 28, 1], [0]) + ADD)
    np.save(space / "x.npy", np.ones((1, 2)))
    assert "limit of 1048576" in space.refusal(*RUN, megabytes=2048)


def test_made_up_input(space):
    (space / "model").write_text(placeholder(-1, 1 << 15, 1 << 15) + node("y", "Neg", "x", T=FLOAT))
    assert "limit of 134217728 elements" in space.refusal("bench", "--in", "model", seconds=2)


@pytest.mark.parametrize("flag, size", [("--in", 1 << 31), ("--labels", 1 << 29), ("--ranges", 1 << 29)])
def test_file_size(space, flag, size):
    (space / "huge").touch()
    os.truncate(space / "huge", size)
    flags = {"--in": "graph.pbtxt", "--out": "out.pb", flag: "huge"}
    assert re.search("huge: .* beyond the limit", space.refusal(*sum(flags.items(), ()), seconds=2))


def test_nested_ranges(space):
    channels = "[" * 10**6 + "]" * 10**6
    (space / "r.json").write_text('{"version": 1, "ranges": {"a": {"min": 0, "max": 1, "channels": %s}}}' % channels)
    assert "the range of 'a'" in space.refusal("--in", "graph.pbtxt", "--ranges", "r.json", "--out", "out.pb")


def npy_header(*dims):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": dims})
    return header.getvalue()


def archive_stating(size):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("x.npy", npy_header(1 << 20, 2) + bytes(8 << 20))
        packed.getinfo("x.npy").file_size = size
    return archive.getvalue()


def png_stating(side):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIB4x", side, side, 8)) + chunk(b"IDAT") + chunk(b"IEND")
    )


DATA = {
    "large.npz": (archive_stating(1 << 40), "limit of 16 GiB"),
    "understated.npz": (archive_stating(1000), "damaged"),
    "overstated.npy": (npy_header(1 << 40, 2), "truncated"),
    "endless.npy": (npy_header(1 << 60, 0), "empty"),
    "large.png": (png_stating(20000), "limit of 268435456"),
    "larger.png": (png_stating(1 << 20), "268435456"),
}


@pytest.mark.parametrize("name", DATA)
def test_data_beyond_a_limit(space, name):
    content, message = DATA[name]
    (space / "model").write_text(node("x", "Placeholder", dtype=FLOAT) + node("y", "Neg", "x", T=FLOAT))
    (space / name).write_bytes(content)
    arguments = ("run", "--in", "model", "--data", name, "--scale", "1", "--out", "out.npz")
    assert message in space.refusal(*arguments, seconds=2, file_bytes=1 << 20)


def test_running_out_of_memory_at_any_point_is_an_error(space):
    weights = const("w", [1024, 1024], [0.5, -1, 0.25])
    (space / "model").write_text(placeholder(-1, 1024) + weights + node("y", "MatMul", "x", "w", T=FLOAT))
    np.save(space / "x.npy", np.random.default_rng(0).random((8, 1024), np.float32))
    failures = 0
    for megabytes in range(40, 512, 4):
        done = space.run(*CONVERT, "--calibration", "x.npy", "--threads", "4", status=None, megabytes=megabytes)
        if done.returncode == 0:
            break
        assert done.returncode == 2 and "memory" in done.stderr, (megabytes, done.stderr)
        assert not (space / "out.pb").exists()
        failures += 1
    assert failures > 5 and done.returncode == 0


def opened_files(space, *arguments, status):
    space.run(*arguments, status=status, under=("strace", "-f", "-e", "trace=%file", "-o", "trace"))
    return (space / "trace").read_text()


@pytest.mark.parametrize("prefix", ["../model.ckpt", "sub/../../model.ckpt", "{}/model.ckpt", "..\\\\model.ckpt"])
def test_the_checkpoint_file_cannot_point_outside(space, prefix):
    (space / "run/sub").mkdir(parents=True)
    (space / "graph.pbtxt").rename(space / "run/graph.pbtxt")
    (space / "run/checkpoint").write_text(f'model_checkpoint_path: "{prefix.format(space.folder)}"')
    assert "no checkpoint" in space.refusal("--in", "run/graph.pbtxt", "--out", "out.pb")


def test_paths_inside_a_graph_are_never_touched(space):
    (space / "private").write_text("1")
    text = X + const("path", [], ['"private"'], "DT_STRING") + node("read", "ReadFile", "path")
    text += node("write", "WriteFile", "path", "path") + node("number", "StringToNumber", "read", "^write")
    mapped = {"dtype": FLOAT, "shape": f"shape {{ {shape(2)} }}", "memory_region_name": 's: "private"'}
    text += node("mapped", "ImmutableConst", **mapped) + node(
        "print", "PrintV2", "path", output_stream='s: "file://private"'
    )
    (space / "model").write_text(text + node("y", "AddN", "x", "number", "mapped", "^print", T=FLOAT, N="i: 3"))
    np.save(space / "x.npy", np.ones((1, 2)))
    for arguments in (CONVERT, RUN):
        trace = opened_files(space, *arguments, "--outputs", "y", status=None)
        assert '"model"' in trace and "private" not in trace
