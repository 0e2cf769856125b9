"""Fixtures for the Python package, which is imported from the build tree."""

import os
import pathlib
import shutil
import subprocess
import sys

import numpy as np
import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]
BINARY = pathlib.Path(os.environ.get("QUANTIZE_BINARY", ROOT / "build/bin/quantize"))
PACKAGES = str(BINARY.parents[1] / "python")

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.pop("UPDATE_GOLDENS", None)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [PACKAGES, os.environ.get("PYTHONPATH")]))
os.environ["MYPYPATH"] = PACKAGES
sys.path.insert(0, PACKAGES)


@pytest.fixture(autouse=True)
def example(tmp_path, monkeypatch):
    """Every test runs in a copy of the example."""
    folder = shutil.copytree(ROOT / "golden_graphs/example", tmp_path / "example")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def samples():
    return np.load("samples.npy")


@pytest.fixture
def command():
    """Runs the command, and returns what it printed."""
    return lambda line: subprocess.run([BINARY, *line.split()], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def manual():
    return (ROOT / "docs/python.md").read_text()
