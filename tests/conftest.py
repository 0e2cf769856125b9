"""Fixtures for the tests that run the command."""

import os
import pathlib
import subprocess

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

ROOT = pathlib.Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def quantize():
    """Runs the command, checks its exit status unless that is None, and returns the finished process."""
    binary = os.environ.get("QUANTIZE_BINARY", str(ROOT / "build/bin/quantize"))

    def run(*arguments, status=0):
        done = subprocess.run([binary, *map(str, arguments)], capture_output=True, text=True, timeout=900)
        assert status in (None, done.returncode), done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def shared():
    """The optional folder of third-party models and data beside the repository."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder
