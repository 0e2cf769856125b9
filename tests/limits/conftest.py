"""Runs the command as a user would, in a scratch copy of the example, under a cap on memory and processor time."""

import os
import pathlib
import resource
import shutil
import subprocess

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]


class Workspace:
    def __init__(self, folder):
        self.folder = folder

    def __truediv__(self, name):
        return self.folder / name

    def run(self, *arguments, status=0, megabytes=512, seconds=20, file_bytes=resource.RLIM_INFINITY, under=()):
        def cap():
            resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20, megabytes << 20))
            resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))

        binary = os.environ.get("QUANTIZE_BINARY", ROOT / "build/bin/quantize")
        threads = [] if "--threads" in arguments or arguments[0] == "inspect" else ["--threads", "2"]
        done = subprocess.run(
            [*under, binary, *arguments, *threads],
            cwd=self.folder,
            preexec_fn=cap,
            capture_output=True,
            errors="replace",
            timeout=120,
        )
        assert status is None or done.returncode == status, done.stderr
        return done

    def refusal(self, *arguments, status=2, **caps):
        """The message of a command that must fail and leave every file as it was."""
        before = self.contents()
        done = self.run(*arguments, status=status, **caps)
        assert self.contents() == before
        return done.stderr

    def contents(self):
        """Every file and folder, hidden ones too. Large files count by their size."""

        def content(path):
            return path.is_file() and (path.stat().st_size if path.stat().st_size > 1 << 24 else path.read_bytes())

        return {str(path.relative_to(self.folder)): content(path) for path in self.folder.rglob("*")}


@pytest.fixture
def space(tmp_path):
    folder = tmp_path / "größe 模型 (copy)"
    shutil.copytree(ROOT / "golden_graphs/example", folder)
    yield Workspace(folder)
    shutil.rmtree(folder)
