"""Files as people save them give the result of the clean file, or a message that names the cause."""

import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from graph_text import FLOAT, node, placeholder
from PIL import Image

BOM = b"\xef\xbb\xbf"
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1234\n"
SHARD = "model.ckpt.data-00000-of-00001"

TEXT = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "bom": lambda text: BOM + text,
    "no last newline": lambda text: text.rstrip(),
    "blank lines": lambda text: b"\n\n" + text.replace(b"\n", b" \t\n\n"),
}
COMMENTED = {
    **TEXT,
    "comments": lambda text: b"# gr\xf6\xdfe {1}\n" + text.replace(b"\n", b" # why\n"),
}
TITLED = {**COMMENTED, "title": lambda text: BOM + "Größe: run 7, final\r\n\r\n".encode() + text}
BROKEN = {
    "lfs": (lambda _: LFS, "Git LFS"),
    "empty": (lambda _: b"", "empty"),
    "web page": (lambda _: b"\n<html><body>Sign in</body></html>", "web page"),
    "server error": (lambda _: b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', "web page"),
    "gzip": (gzip.compress, "unpack"),
    "bzip2": (bz2.compress, "unpack"),
    "xz": (lzma.compress, "unpack"),
}
CUT = {**BROKEN, "cut": (lambda content: content[: len(content) // 2 + 1], "truncated")}
UTF16 = {"utf-16": (lambda text: text.decode().encode("utf-16"), "UTF-16")}


def change(path, variant):
    path.write_bytes(variant(path.read_bytes()))


def outputs(space, *flags, model="graph.pbtxt", data="samples.npy", output="probabilities"):
    space.run("run", "--in", model, "--data", data, "--out", "out.npz", *flags)
    result = np.load(space / "out.npz")[output]
    (space / "out.npz").unlink()
    return result


def assert_clean(space, *flags, **files):
    np.testing.assert_allclose(outputs(space, *flags, **files), np.load(space / "probabilities.npy"), atol=1e-5)


def refusal(space, *flags, model="graph.pbtxt", data="samples.npy"):
    return space.refusal("run", "--in", model, "--data", data, "--out", "out.npz", *flags)


def make_binary(space, name):
    space.run("transform", "--in", "graph.pbtxt", "--out", "binary.pb")
    return (space / "binary.pb").rename(space / name)


GRAPHS = {
    **TITLED,
    "one line": lambda text: text.replace(b"\n", b" "),
    "newer fields": lambda text: text.replace(b"  op:", b"  later { a: [1, 2] b: NEW }\n  op:") + b"last: 1",
}


@pytest.mark.parametrize("variant", GRAPHS)
def test_text_graph(space, variant):
    change(space / "graph.pbtxt", GRAPHS[variant])
    assert_clean(space)


def test_binary_graph_with_a_newer_field(space):
    change(make_binary(space, "model.pb"), lambda content: content + b"\xfa\x07\x02hi")
    assert_clean(space, model="model.pb")


@pytest.mark.parametrize("name", ["model", "model.pb", "model.PBTXT", "model.meta", "my model.pb.txt"])
def test_any_extension(space, name):
    shutil.copy(space / "graph.pbtxt", space / name)
    assert_clean(space, model=name)
    make_binary(space, name)
    assert_clean(space, model=name)


@pytest.mark.parametrize("path", [".", "model.ckpt", "model.ckpt.index", SHARD])
def test_model_named_by_its_folder_or_checkpoint(space, path):
    make_binary(space, "model.ckpt.meta")
    (space / "graph.pbtxt").unlink()
    assert_clean(space, model=path)


def test_folder_with_several_models(space):
    for name in ("export/1/saved_model.pb", "export/2/saved_model.pb"):
        (space / name).parent.mkdir(parents=True)
        make_binary(space, name)
    assert "1/saved_model.pb" in refusal(space, model="export")


NO_GRAPHS = {
    **CUT,
    **UTF16,
    "json": (lambda _: json.dumps({"modelTopology": {"node": []}}, indent=1).encode(), "JSON"),
    "pickle": (lambda _: pickle.dumps({"w": [1.0]}), "pickle"),
}


@pytest.mark.parametrize("variant", NO_GRAPHS)
def test_what_is_no_graph(space, variant):
    change(space / "graph.pbtxt", NO_GRAPHS[variant][0])
    message = refusal(space)
    assert "graph.pbtxt" in message and NO_GRAPHS[variant][1] in message


def test_damaged_binary_graph(space):
    content = make_binary(space, "model.pb").read_bytes()
    for damaged in (content[:-7], content[:1000] + bytes(len(content) - 1000), content.replace(b"\n", b"\r\n")):
        (space / "model.pb").write_bytes(damaged)
        assert "copy" in refusal(space, model="model.pb")


STATES = [
    rb'model_checkpoint_path: "C:\\Users\\J\303\274rgen\\2024\\model.ckpt"',
    rb'model_checkpoint_path: "C:\Users\new\2024\model.ckpt"',
    rb'model_checkpoint_path: "\\\\server\\Bob\'s\\model.ckpt"',
    b'model_checkpoint_path: "/content/drive/My Drive/model.ckpt"\nlater_field: 1',
    b'model_checkpoint_path: "gs://bucket/run/model.ckpt"',
    *[variant(b'model_checkpoint_path: "model.ckpt"\n') for variant in COMMENTED.values()],
]


@pytest.mark.parametrize("state", STATES)
def test_checkpoint_file(space, state):
    (space / "model.ckpt-9.index").write_text("what the highest step would choose")
    (space / "checkpoint").write_bytes(state)
    assert_clean(space)


@pytest.mark.parametrize("name", ["", "checkpoint", "model.ckpt", "model.ckpt.index", "model.ckpt.meta", SHARD])
def test_checkpoint_named_by_any_file(space, name):
    (space / "a run").mkdir()
    for file in ("checkpoint", "model.ckpt.index", SHARD):
        (space / file).rename(space / "a run" / file)
    assert_clean(space, "--checkpoint", f"a run/{name}")


@pytest.mark.parametrize("name", ["model.ckpt.index", SHARD])
@pytest.mark.parametrize(
    "variant, cause", [(lambda _: LFS, "Git LFS"), (lambda c: c[:99], "truncated"), (None, "No such")]
)
def test_incomplete_checkpoint(space, name, variant, cause):
    change(space / name, variant) if variant else (space / name).unlink()
    message = refusal(space)
    assert name in message and cause in message


def test_checkpoint_of_another_model(space, request):
    other = request.config.rootpath / "tests/formats/testdata/v2"
    assert "another model" in refusal(space, "--checkpoint", other)


def write_version(file, samples, version):
    np.lib.format.write_array(file, samples, version)


def zip_as_finder_does(file, samples):
    with zipfile.ZipFile(file, "w") as archive:
        with archive.open("samples.npy", "w") as member:
            np.save(member, samples)
        archive.writestr("__MACOSX/._samples.npy", b"\0\5\26\7")


ARRAYS = {
    "float64": lambda file, samples: np.save(file, samples.astype(np.float64)),
    "big-endian": lambda file, samples: np.save(file, samples.astype(">f4")),
    "fortran": lambda file, samples: np.save(file, np.asfortranarray(samples)),
    "version 2": lambda file, samples: write_version(file, samples, (2, 0)),
    "version 3": lambda file, samples: write_version(file, samples, (3, 0)),
    "npz": np.savez,
    "compressed fortran": lambda file, samples: np.savez_compressed(file, np.asfortranarray(samples, np.float64)),
    "finder": zip_as_finder_does,
}


@pytest.mark.parametrize("name", ["data", "data.npy", "data.png"])
@pytest.mark.parametrize("variant", ARRAYS)
def test_array(space, variant, name):
    with open(space / name, "wb") as file:
        ARRAYS[variant](file, np.load(space / "samples.npy"))
    assert_clean(space, data=name)


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


NO_ARRAYS = {
    **CUT,
    "pickle": (pickle.dumps, "pickle"),
    "objects": (lambda _: saved(np.array([[1], [2, 3]], object)), "Python objects"),
    "newer version": (lambda content: content[:6] + b"\4" + content[7:], "version 4"),
    "appended": (lambda content: content * 2, "several arrays"),
    "csv": (lambda _: b"0.5,0.25,1\n" * 9, "numpy.save"),
}


@pytest.mark.parametrize("variant", NO_ARRAYS)
def test_what_is_no_array(space, variant):
    change(space / "samples.npy", NO_ARRAYS[variant][0])
    message = refusal(space)
    assert "samples.npy" in message and NO_ARRAYS[variant][1] in message


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_calibration_that_is_not_finite(space, value):
    samples = np.load(space / "samples.npy").astype(np.float64)
    samples[7, 1, 1] = value
    np.save(space / "samples.npy", samples)
    assert "sample 7" in space.refusal("--in", "graph.pbtxt", "--calibration", "samples.npy", "--out", "out.pb")


def test_stray_files_and_links_in_a_folder(space):
    for folder in ("data/.ipynb_checkpoints", "data/__MACOSX", "elsewhere"):
        (space / folder).mkdir(parents=True)
    samples = np.load(space / "samples.npy")
    np.save(space / "data/a.npy", samples[:90])
    np.save(space / "data/b.npy", samples[90])
    (space / "data/b.npy").rename(space / "data/b")
    np.save(space / "elsewhere/c.npy", samples[91:])
    os.symlink("../elsewhere", space / "data/linked")
    os.symlink("../data", space / "elsewhere/back")
    for stray in (".DS_Store", "Thumbs.db", "README", "list.csv", "__MACOSX/._a.npy", ".ipynb_checkpoints/a.npy"):
        (space / "data" / stray).write_text("stray")
    for labels in ("labels.npy", "y_test.npy"):
        shutil.copy(space / "labels.npy", space / "data" / labels)
    assert_clean(space, data="data")


GREY = np.arange(64, dtype=np.uint8).reshape(8, 8) * 4


def picture(space, name, mode, kind, channels=3):
    (space / "model").write_text(placeholder(-1, 8, 8, channels) + node("y", "Neg", "x", T=FLOAT))
    (space / name).parent.mkdir(exist_ok=True)
    image = Image.fromarray(GREY.astype(np.uint16) * 257) if mode == "I;16" else Image.fromarray(GREY).convert(mode)
    image.save(space / name, kind.split()[0], quality=100, progressive="progressive" in kind)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "mode, kind, name",
    [
        ("L", "PNG", "a.png"),
        ("LA", "PNG", "a.PNG"),
        ("RGBA", "PNG", "a.jpg"),
        ("P", "PNG", "a"),
        ("I;16", "PNG", "a.png"),
        ("L", "JPEG", "a.jfif"),
        ("RGB", "JPEG progressive", "ä ö.JPEG"),
        ("CMYK", "JPEG", "a.jpg"),
        ("RGB", "BMP", "a.bmp"),
    ],
)
def test_picture(space, mode, kind, name, channels):
    picture(space, f"data/{name}", mode, kind, channels)
    expected = np.repeat(GREY[None, ..., None], channels, -1)
    for data in ("data", f"data/{name}"):
        pixels = -outputs(space, "--scale", "1", model="model", data=data, output="y")
        np.testing.assert_allclose(pixels, expected, atol=2 if "JPEG" in kind else 0)


@pytest.mark.parametrize("kind, kept", [("PNG", -20), ("JPEG", -20), ("BMP", -20), ("WEBP", None), ("TIFF", None)])
def test_picture_that_cannot_be_read(space, kind, kept):
    picture(space, "data/a.jpg", "RGB", kind)
    change(space / "data/a.jpg", lambda content: content[:kept])
    message = refusal(space, "--scale", "1", model="model", data="data")
    assert "a.jpg" in message and "JPEG, PNG or BMP" in message


VERIFY = ("verify", "--in", "graph.pbtxt", "--against", "graph.pbtxt", "--data", "samples.npy", "--labels")
LABELS = {
    **TITLED,
    "header": lambda text: b"sep=;\nValidation set\nlabel\n" + text,
    "floats": lambda text: text.replace(b"\n", b".000e+00\n"),
    "quoted": lambda text: b"".join(b'"%s",,\r\n' % label for label in text.split()),
    "one line": lambda text: b" ".join(text.split()),
    "python list": lambda text: b"[" + b", ".join(text.split()) + b"]",
    "column": lambda text: saved(np.array(text.split()).astype(np.float64)[:, None]),
    "one-hot": lambda text: saved(np.eye(4)[np.array(text.split()).astype(int)]),
}
NO_LABELS = {
    **BROKEN,
    **UTF16,
    "two columns": (lambda text: b"".join(b"%d,%s\n" % row for row in enumerate(text.split())), "several numbers"),
    "file names": (lambda text: text.replace(b"\n", b" a.jpg\n"), "class number"),
    "names": (lambda text: b"cat\ndog\n", "class number"),
    "too few": (lambda text: text[2:], "95"),
    "fractions": (lambda text: saved(np.full(96, 0.4)), "class number"),
}


def write_labels(space, variant):
    text = "".join(f"{label}\n" for label in np.load(space / "labels.npy"))
    (space / "classes").write_bytes(variant(text.encode()))


@pytest.mark.parametrize("variant", LABELS)
def test_labels(space, variant):
    write_labels(space, LABELS[variant])
    right = np.load(space / "probabilities.npy").argmax(1) == np.load(space / "labels.npy")
    assert f"{100 * right.mean():.2f}%" in space.run(*VERIFY, "classes").stdout


@pytest.mark.parametrize("variant", NO_LABELS)
def test_what_is_no_list_of_labels(space, variant):
    write_labels(space, NO_LABELS[variant][0])
    assert NO_LABELS[variant][1] in space.refusal(*VERIFY, "classes")


CONVERT = ("--in", "graph.pbtxt", "--effort", "fast", "--out", "out.pb")
RANGES = {
    **TEXT,
    "comments": lambda text: b"// edited\n" + text.replace(b'"max"', b'/* was 6 */ "max"'),
    "reordered": lambda text: json.dumps({"note": 1, **json.loads(text)}, sort_keys=True, indent="\t").encode(),
}
NO_RANGES = {
    **BROKEN,
    **UTF16,
    "cut": (lambda text: text[:200], "end of input"),
    "trailing comma": (lambda text: text.replace(b"}\n  }", b"},\n  }"), "line"),
    "quoted number": (lambda text: text.replace(b'"min": 0.0', b'"min": "0"'), "the range of '"),
    "unknown tensor": (lambda text: text.replace(b'    "', b'    "old/', 1), "old/"),
}


@pytest.mark.parametrize("variant", RANGES)
def test_ranges(space, variant):
    space.run(*CONVERT, "--calibration", "samples.npy", "--save-ranges", "ranges")
    clean = (space / "out.pb").read_bytes()
    change(space / "ranges", RANGES[variant])
    space.run(*CONVERT, "--ranges", "ranges", "--all-integer", "--min-sqnr", "0")
    assert (space / "out.pb").read_bytes() == clean


@pytest.mark.parametrize("variant", NO_RANGES)
def test_what_is_no_ranges_file(space, variant):
    space.run(*CONVERT, "--calibration", "samples.npy", "--save-ranges", "ranges")
    change(space / "ranges", NO_RANGES[variant][0])
    assert NO_RANGES[variant][1] in space.refusal(*CONVERT, "--ranges", "ranges")


CONFIG = b'in = "graph.pbtxt"\ninputs = ["images"]\n[run]\ndata = "a #1, b.npy"\nreference = true\n'
CONFIGS = {
    **{name: variant for name, variant in TEXT.items() if name != "cr"},
    "comments": lambda text: "# größe\n".encode() + text.replace(b"\n", b" # why\n"),
    "single quotes": lambda text: text.replace(b'"', b"'"),
    "list over lines": lambda text: text.replace(b'["images"]', b'[\n  "images",\n]'),
}


@pytest.mark.parametrize("variant", CONFIGS)
def test_config(space, variant):
    (space / "samples.npy").rename(space / "a #1, b.npy")
    (space / "config").write_bytes(CONFIGS[variant](CONFIG))
    space.run("run", "--config", "config", "--out", "out.npz")
    np.testing.assert_allclose(
        np.load(space / "out.npz")["probabilities"], np.load(space / "probabilities.npy"), atol=1e-5
    )


NO_CONFIGS = {
    **{name: variant for name, variant in BROKEN.items() if name != "empty"},
    **UTF16,
    "no quotes": (lambda text: text.replace(b'"graph.pbtxt"', b"graph.pbtxt"), "line 1"),
    "windows path": (lambda text: text.replace(b"a #1", rb"C:\Users\a"), "backslashes"),
    "key twice": (lambda text: text + b"reference = false", "line 6"),
    "cut": (lambda text: text[:-25], "line 4"),
}


@pytest.mark.parametrize("variant", NO_CONFIGS)
def test_what_is_no_config(space, variant):
    (space / "config").write_bytes(NO_CONFIGS[variant][0](CONFIG))
    assert NO_CONFIGS[variant][1] in space.refusal("run", "--config", "config", "--out", "out.npz")
