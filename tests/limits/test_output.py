"""Whatever ends the command, each output is the earlier one or the new one, and nothing else is left behind."""

import os
import signal
import stat

import pytest

COMMANDS = {
    "convert": ("--in", "graph.pbtxt", "--out", "out.pb", "--save-ranges", "out.json"),
    "run": ("run", "--in", "graph.pbtxt", "--data", "samples.npy", "--out", "out.npz"),
    "transform": ("transform", "--in", "graph.pbtxt", "--out", "out.pb"),
    "qat": ("qat", "--in", "graph.pbtxt", "--out", "qat"),
}
WRITING = ("write", "fsync")
NAMING = ("mkdir", "mkdirat", "link", "linkat", "rename", "renameat", "renameat2")


@pytest.fixture
def space(space):
    (space / "qat/logs").mkdir(parents=True)
    for name in ("out.pb", "out.json", "out.npz", "qat/graph.pbtxt", "qat/model.ckpt.index", "qat/logs/events"):
        (space / name).write_text("earlier")
    return space


def restore(space, contents):
    for name in sorted(space.contents().keys() - contents.keys(), reverse=True):
        (os.unlink if (space / name).is_file() else os.rmdir)(space / name)
    for name, content in contents.items():
        if content:
            (space / name).write_bytes(content)


def interruptions(space, command, calls, fault):
    """Has strace put `fault` into each of these system calls in turn. Yields the exit status and the files."""
    before = space.contents()
    for name in calls:
        for count in range(1, 100):
            restore(space, before)
            strace = ("strace", "-e", f"trace=?{name}", "-e", f"inject=?{name}:{fault}:when={count}")
            done = space.run(*COMMANDS[command], status=None, under=strace)
            if done.returncode == 0:
                break
            yield done.returncode, space.contents()


def before_and_after(space, command):
    before = space.contents()
    space.run(*COMMANDS[command])
    after = space.contents()
    restore(space, before)
    assert before != after
    return before, after


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("number, calls", [(signal.SIGKILL, WRITING), (signal.SIGTERM, NAMING)])
def test_a_kill_leaves_all_or_nothing(space, command, number, calls):
    whole = before_and_after(space, command)
    outcomes = list(interruptions(space, command, calls, f"signal={int(number)}"))
    assert len(outcomes) >= 2
    assert all(status == -number and contents in whole for status, contents in outcomes)


@pytest.mark.parametrize("command", ["transform", "qat"])
def test_a_kill_that_cannot_wait_leaves_the_output_whole(space, command):
    whole = before_and_after(space, command)
    outcomes = list(interruptions(space, command, NAMING, "signal=KILL"))
    assert len(outcomes) >= 2
    for _, contents in outcomes:
        assert {name: content for name, content in contents.items() if not name.startswith(".quantize-")} in whole


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk_changes_nothing(space, command):
    assert "cannot write it" in space.refusal(*COMMANDS[command], file_bytes=1000)
    before = space.contents()
    outcomes = list(interruptions(space, command, ("fsync", "mkdir", "mkdirat", "link", "linkat"), "error=ENOSPC"))
    assert len(outcomes) >= 2
    assert all(outcome == (2, before) for outcome in outcomes)


def test_a_failed_verification_changes_nothing(space):
    assert "verification failed" in space.refusal(*COMMANDS["convert"], "--min-sqnr", "120", status=3)


def test_permissions_and_other_files_are_kept(space):
    (space / "out.pb").chmod(0o600)
    (space / "qat").chmod(0o700)
    space.run(*COMMANDS["convert"])
    space.run(*COMMANDS["qat"])
    assert [stat.S_IMODE((space / name).stat().st_mode) for name in ("out.pb", "qat")] == [0o600, 0o700]
    assert (space / "qat/logs/events").read_text() == "earlier"


INPUTS = ["graph.pbtxt", "checkpoint", "model.ckpt.index", "model.ckpt.data-00000-of-00001"]
INPUTS += ["samples.npy", "data/more/a.npy", "labels.npy", "ranges.json", "config"]


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("name", INPUTS)
def test_an_input_is_no_output(space, name, link):
    (space / "data/more").mkdir(parents=True)
    (space / "data/more/a.npy").write_bytes((space / "samples.npy").read_bytes())
    (space / "ranges.json").write_text('{"version": 1, "ranges": {}}')
    (space / "config").write_text('effort = "fast"')
    if link:
        link(space / name, space / "alias")
    path = "alias" if link else f"qat/../{name}"
    inputs = ("--in", ".", "--calibration", "data", "--validation", "samples.npy", "--labels", "labels.npy")
    inputs += ("--ranges", "ranges.json", "--config", "config")
    assert "also an input" in space.refusal(*inputs, "--out", path)
    assert "also an input" in space.refusal(*inputs, "--out", "out.pb", "--save-ranges", path)


@pytest.mark.parametrize("second", ["new.pb", "qat/../new.pb", "link"])
def test_two_outputs_need_two_paths(space, second):
    (space / "link").symlink_to("new.pb")
    assert "give each its own" in space.refusal("--in", "graph.pbtxt", "--out", "new.pb", "--save-ranges", second)


@pytest.mark.parametrize("folder", [".", "..", "link/", "qat/.."])
def test_qat_does_not_replace_its_source(space, folder):
    (space / "link").symlink_to(".")
    assert "holds the input" in space.refusal("qat", "--in", "graph.pbtxt", "--out", folder)


def test_an_output_of_the_wrong_kind_is_refused(space):
    assert "is a folder" in space.refusal("--in", "graph.pbtxt", "--out", "qat")
    assert "is a file" in space.refusal("qat", "--in", "graph.pbtxt", "--out", "out.pb")
    assert "does not exist" in space.refusal("--in", "graph.pbtxt", "--out", "absent/out.pb")


def test_a_report_needs_a_path_of_its_own(space):
    (space / "ranges.json").write_text('{"version": 1, "ranges": {}}')
    assert "give each its own" in space.refusal(*COMMANDS["convert"], "--report", "./out.json")
    assert "also an input" in space.refusal(*COMMANDS["convert"], "--ranges", "ranges.json", "--report", "ranges.json")
