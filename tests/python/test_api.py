"""The package without TensorFlow."""

import concurrent.futures
import json
import os
import pathlib
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import quantize
from quantize.testing import assert_matches_golden

GRAPH = "graph.pbtxt"


@pytest.mark.parametrize(
    "flags, options",
    [
        ("", {}),
        (
            "--calibration samples.npy --weight-bits 6 --effort fast --all-integer --outputs logits,probabilities",
            {
                "calibration": pathlib.Path("samples.npy"),
                "weight_bits": np.int64(6),
                "effort": "fast",
                "all_integer": True,
                "use_ema": False,
                "threads": None,
                "outputs": ["logits", "probabilities"],
            },
        ),
        (
            "--input-range images=-1,1.5 --input-shape images=-1,16,16,1 --set is_training=false --min-sqnr=-5",
            {
                "input_range": {"images": (-1, 1.5)},
                "input_shape": {"images": [None, 16, 16, 1]},
                "set": {"is_training": False},
                "min_sqnr": -5,
            },
        ),
        ("--target fake-quant --keep-float dense*", {"target": "fake-quant", "keep_float": "dense*"}),
    ],
)
def test_gives_the_bytes_of_the_command(command, capfd, flags, options):
    command(f"--in {GRAPH} --out expected.pb {flags}")
    assert quantize.quantize(GRAPH, **options).data == pathlib.Path("expected.pb").read_bytes()
    assert capfd.readouterr() == ("", "")


def reusing_a_buffer(samples):
    buffer = np.empty_like(samples[:8])
    for batch in np.split(samples, 12):
        buffer[:] = batch
        yield buffer


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x,
        lambda x: {"images": x, "unused": x[:1]},
        lambda x: np.asfortranarray(x.astype(">f8")),
        lambda x: x[..., 0],
        list,
        lambda x: x.tolist(),
        lambda x: ({"images": batch} for batch in np.array_split(x, 7)),
        lambda x: lambda: ([sample[None]] for sample in x),
        reusing_a_buffer,
    ],
)
def test_takes_samples_in_any_form(samples, form):
    expected = quantize.quantize(GRAPH, calibration="samples.npy")
    assert quantize.quantize(GRAPH, calibration=form(samples)) == expected


def test_preprocesses_arrays_as_it_does_files(samples):
    pixels = np.random.default_rng(0).integers(256, size=(4, 20, 24, 1), dtype=np.uint8)
    np.save("pixels.npy", pixels)
    steps = {"resize": 18, "crop": (16, 16), "mean": 128, "scale": [1 / 128]}
    expected = quantize.run(GRAPH, "pixels.npy", **steps)["logits"]
    np.testing.assert_array_equal(quantize.run(GRAPH, pixels, **steps)["logits"], expected)


def test_describes_runs_and_verifies_a_result(samples):
    labels = np.load("labels.npy")
    result = quantize.quantize(GRAPH, calibration=samples, validation=samples, labels=labels.tolist())
    assert result.inputs == [quantize.Endpoint("images", "float", [-1, 16, 16, 1])]
    assert [layer.is_integer for layer in result.layers] == [True] * 4
    probabilities = quantize.run(result, samples)["probabilities"]
    np.testing.assert_allclose(probabilities, np.load("probabilities.npy"), atol=0.05)
    assert result.verification.top1_percent[1] == pytest.approx(100 * np.mean(probabilities.argmax(1) == labels))
    assert quantize.verify(GRAPH, result.data, data=samples, labels=labels) == result.verification
    with pytest.raises(quantize.VerificationError, match="below the 150 dB required"):
        quantize.verify(GRAPH, result, min_sqnr=150)


def test_runs_strings():
    graph = b"""node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } }
                       attr { key: "shape" value { shape { dim { size: -1 } } } } }
                node { name: "y" op: "Identity" input: "x" attr { key: "T" value { type: DT_STRING } } }"""
    assert quantize.run(graph, ["caf\xe9", b"\xff"])["y"].tolist() == [b"caf\xc3\xa9", b"\xff"]


@pytest.mark.parametrize("name", ["int8.pbtxt", "int8.tflite", "int8.onnx"])
def test_the_extension_chooses_the_format(command, samples, name):
    command(f"--in {GRAPH} --calibration samples.npy --out expected_{name}")
    result = quantize.quantize(GRAPH, name, calibration=samples)
    result.save(f"saved_{name}")
    for written in (name, f"saved_{name}"):
        assert pathlib.Path(written).read_bytes() == pathlib.Path(f"expected_{name}").read_bytes()
    with pytest.raises(quantize.InputError, match="another format"):
        result.save("other.tflite" if name.endswith("onnx") else "other.onnx")


def test_writes_only_the_report_when_verification_fails(samples):
    before = set(os.listdir())
    with pytest.raises(quantize.VerificationError, match="a lower min_sqnr"):
        quantize.quantize(GRAPH, "int8.pb", calibration=samples, min_sqnr=150, all_integer=True, report="report.json")
    assert set(os.listdir()) - before == {"report.json"}
    assert json.loads(pathlib.Path("report.json").read_text())


def test_the_other_commands(command, samples):
    assert quantize.inspect(GRAPH) == json.loads(command(f"inspect --in {GRAPH} --json"))
    assert quantize.bench(GRAPH, batch=2, seconds=0)["batch"] == 2
    assert command("--version").split()[1] == quantize.__version__
    command(f"qat --in {GRAPH} --out expected --calibration samples.npy --quant-delay 5")
    assert quantize.qat(GRAPH, "training", calibration=samples, quant_delay=5).weight_quantizers == 4
    for file in pathlib.Path("expected").iterdir():
        assert file.read_bytes() == pathlib.Path("training", file.name).read_bytes()
    frozen, simple = (quantize.transform(GRAPH, ["to_inference", *more]) for more in ([], ["simplify"]))
    assert "FusedBatchNorm" in quantize.diff(frozen, simple)
    assert quantize.diff(simple, simple) == ""


@pytest.mark.parametrize(
    "model, options, error, text",
    [
        ("absent.pb", {}, FileNotFoundError, "absent.pb"),
        (b"\xff\xff", {}, quantize.InputError, "<memory>"),
        (3, {}, TypeError, "not int"),
        (GRAPH, {"out": GRAPH}, ValueError, "also an input"),
        (GRAPH, {"weight_bit": 4}, TypeError, "did you mean 'weight_bits'"),
        (GRAPH, {"weight_bits": 9}, quantize.InputError, "^weight_bits: .*9"),
        (GRAPH, {"all_integer": "no"}, TypeError, "True or False"),
        (GRAPH, {"verbose": True}, TypeError, "no option 'verbose'"),
        (GRAPH, {"outputs": b"\xff"}, quantize.Error, r"\\xff"),
        (GRAPH, {"calibration": 3}, TypeError, "not int"),
        (GRAPH, {"calibration": []}, ValueError, "no samples"),
        (GRAPH, {"calibration": np.zeros((0, 16, 16, 1))}, ValueError, "no samples"),
        (GRAPH, {"calibration": [None]}, TypeError, "numbers or strings"),
        (GRAPH, {"calibration": np.zeros(3, complex)}, TypeError, "complex"),
        (GRAPH, {"calibration": [np.zeros((16, 16)), np.zeros(3)]}, ValueError, r"batch 1: .*\[3\]"),
        (GRAPH, {"calibration": [(np.zeros((16, 16)), np.zeros(1))]}, ValueError, "no labels"),
        (GRAPH, {"validation": "samples.npy", "labels": ["cat"]}, TypeError, "class numbers"),
        (GRAPH, {"progress": lambda *_: 1 / 0}, ZeroDivisionError, "division"),
        (GRAPH, {"user_passes": {"mine": lambda _: {}["key"]}}, KeyError, "key"),
        (GRAPH, {"user_passes": {"mine": lambda _: True}}, TypeError, "not bool"),
        (GRAPH, {"user_passes": {"mine": lambda g: g.replace(b"images", b"IMAGES")}}, quantize.Error, "mine: an input"),
    ],
)
def test_raises(model, options, error, text):
    with pytest.raises(error, match=text):
        quantize.quantize(model, **options)


def test_a_model_serves_several_threads(samples):
    model = quantize.load(GRAPH)
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: quantize.quantize(model, calibration=samples).data, range(3)))
    assert results == [quantize.quantize(GRAPH, calibration=samples).data] * 3


def test_releases_the_gil_and_stops_on_ctrl_c():
    # The timer's thread needs the GIL to send the signal, and the call would otherwise outlast the timeout.
    script = f"""
import os, signal, threading, quantize
signal.signal(signal.SIGINT, signal.default_int_handler)
model = quantize.load({GRAPH!r})
try:
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    quantize.bench(model, seconds=3600, threads=1)
except KeyboardInterrupt:
    print(quantize.inspect(model)["float_layers"])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120).stdout == "4\n"


def test_an_interrupted_conversion_writes_nothing(samples):
    threads = set()

    def interrupt(task, done, total):
        threads.add(threading.current_thread())
        if task == "refining" and done == total:
            signal.default_int_handler(signal.SIGINT, None)

    with pytest.raises(KeyboardInterrupt):
        quantize.quantize(GRAPH, "int8.pb", calibration=samples, progress=interrupt)
    assert threads == {threading.current_thread()}
    assert not os.path.exists("int8.pb")


@pytest.mark.parametrize("name", ["int8.txt", "int8.pbtxt", "int8.pb"])
def test_golden_files(monkeypatch, name):
    golden = pathlib.Path("goldens", name)
    result, other = quantize.quantize(GRAPH), quantize.quantize(GRAPH, outputs="logits")
    with pytest.raises(AssertionError, match="does not exist"):
        assert_matches_golden(result, golden)
    assert_matches_golden(result, golden, update=True)
    assert_matches_golden(result.data, golden)
    with pytest.raises(AssertionError, match="-.*Softmax"):
        assert_matches_golden(other, golden)
    monkeypatch.setenv("UPDATE_GOLDENS", "1")
    with pytest.raises(AssertionError):
        assert_matches_golden(other, golden, update=False)
    assert_matches_golden(other, golden)
    assert_matches_golden(other, golden, update=False)


def test_golden_tolerances():
    graph = """node { name: "c" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
                      attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: %g } } } }"""
    assert_matches_golden((graph % 1).encode(), "golden.pb", update=True)
    assert_matches_golden((graph % 1.05).encode(), "golden.pb", atol=0.1)
    with pytest.raises(AssertionError):
        assert_matches_golden((graph % 1.05).encode(), "golden.pb", atol=0.01)


def test_a_type_checker_knows_the_options():
    pathlib.Path("user.py").write_text(
        """import numpy as np
import quantize
result = quantize.quantize("a", calibration=np.zeros(3), effort="best", outputs=["y"], mean=0.5, min_sqnr=3)
size: int = len(result.data) + quantize.run(result, [np.zeros(3)], threads=2)["y"].size
quantize.quantize("a", effort="most")
quantize.quantize("a", weight_bits="8")
quantize.run("a", effort="best")
"""
    )
    arguments = ["--disallow-untyped-defs", "--ignore-missing-imports", "--no-error-summary", "user.py"]
    checked = subprocess.run([sys.executable, "-m", "mypy", *arguments], capture_output=True, text=True)
    places = [line.split(": error")[0] for line in checked.stdout.splitlines() if ": error" in line]
    assert places == ["user.py:5", "user.py:6", "user.py:7"], checked.stdout + checked.stderr
