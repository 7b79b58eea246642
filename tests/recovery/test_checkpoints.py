"""Checkpoints under damage, on a full disk, and across releases."""

import hashlib
import json
import os
import resource
import shutil
import subprocess
import zipfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import torch

import launcher
from launcher import ConfigError, LauncherError
from launcher.training.checkpoints import load_checkpoint, save_checkpoint
from support import faulty, runs
from support.faulty import ARGUMENTS, TWO_RANKS, assert_uninterrupted
from support.launches import launched
from support.machine import require_root, unavailable

FORMAT_1 = runs.ROOT / "tests" / "fixtures" / "format-1"


def names(folder):
    return sorted(path.name for path in Path(folder, "checkpoints").iterdir())


def flip_a_bit(content, position=None):
    position = len(content) // 2 if position is None else position
    return content[:position] + bytes([content[position] ^ 4]) + content[position + 1 :]


def small_checkpoint(folder, **state):
    return save_checkpoint(folder, {"progress": {"iteration": 1}, **state}, keep=3)


@pytest.fixture
def unfinished(cue):
    """A run with checkpoints after iterations 10, 15 and 20."""
    cue("raise", iteration=23, once=True)
    with pytest.raises(LauncherError):
        faulty.train("run")
    return sorted(Path("run/checkpoints").iterdir())


def test_the_last_few_are_kept():
    faulty.train("run", "checkpoint.keep=2")
    assert names("run") == ["iteration-000000035.pt", "iteration-000000040.pt"]


def test_time_brings_a_checkpoint_too():
    options = ("checkpoint.every=1K", "checkpoint.seconds=1e-6", "checkpoint.keep=2")
    faulty.train("run", TWO_RANKS, *options)
    assert names("run") == ["iteration-000000039.pt", "iteration-000000040.pt"]


def test_the_checksum_is_the_sha256_in_the_zip_comment(tmp_path):
    path = small_checkpoint(tmp_path)
    with zipfile.ZipFile(path) as archive:
        comment = archive.comment
    digest = hashlib.sha256(path.read_bytes().removesuffix(comment)).hexdigest()
    assert comment.decode() == f"sha256:{digest}"
    assert torch.load(path, weights_only=True)["format_version"] == 1


@pytest.mark.parametrize(
    "damage",
    [flip_a_bit, lambda content: content[:-200], lambda content: b""],
    ids=["flipped", "truncated", "empty"],
)
def test_a_damaged_checkpoint_is_named_and_skipped(unfinished, capsys, damage):
    last = unfinished[-1]
    last.write_bytes(damage(last.read_bytes()))
    launcher.run("resume=run")
    output = capsys.readouterr()
    assert f"{last.name} is damaged" in output.err
    assert "resumed: after iteration 15" in output.out
    assert last.with_suffix(".damaged").exists()
    assert_uninterrupted("run")


def test_a_flipped_bit_is_found_in_any_byte(tmp_path):
    path = small_checkpoint(tmp_path, weights=torch.arange(8.0))
    content = path.read_bytes()
    for position in range(len(content)):
        path.write_bytes(flip_a_bit(content, position))
        with pytest.raises(ConfigError, match="damaged"):
            load_checkpoint(tmp_path)


def test_a_run_whose_checkpoints_are_all_damaged_is_not_started_again(unfinished):
    for path in unfinished:
        path.write_bytes(flip_a_bit(path.read_bytes()))
    with pytest.raises(LauncherError, match=r"Every checkpoint .* from the start\.$"):
        launcher.run("resume=run")
    assert len(runs.rows("run")) == 22
    assert names("run") == [path.name for path in unfinished]


def test_what_a_killed_write_left_is_cleared_away(unfinished):
    Path("run/checkpoints/.iteration-000000025.pt.77.tmp").write_bytes(b"half")
    launcher.run("resume=run")
    assert names("run") == [f"iteration-0000000{number}.pt" for number in (30, 35, 40)]


def test_a_later_format_asks_for_a_later_release(tmp_path):
    small_checkpoint(tmp_path, format_version=2)
    with pytest.raises(ConfigError, match=r"in format 2.*Upgrade"):
        load_checkpoint(tmp_path)


class Intruder:
    def __reduce__(self):
        return os.mkdir, ("intruded",)


def test_a_checkpoint_cannot_run_code(tmp_path):
    small_checkpoint(tmp_path, extra=Intruder())
    with pytest.raises(ConfigError, match="more than tensors and plain values"):
        load_checkpoint(tmp_path)
    assert not Path("intruded").exists()


@pytest.fixture
def small_disk(tmp_path):
    require_root("mount")
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk]).returncode:
        unavailable("needs the right to mount")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("logging", ["log.every=1", "log.every=1K"])
def test_a_full_disk_leaves_the_last_checkpoint_whole(cue, small_disk, logging):
    """Logging every iteration, metrics.jsonl meets the full disk first. Otherwise a checkpoint."""
    folder, crawl = small_disk / "run", cue("crawl", iteration=11, rank=0, seconds=3)
    with launched(*ARGUMENTS, TWO_RANKS, logging, f"hydra.run.dir={folder}") as job:
        crawl.wait()
        with suppress(OSError):
            (small_disk / "ballast").write_bytes(bytes(2**20))
        crawl.cancel()
        output = job.expect(1)
    assert "No space left on device. What was saved before is whole" in output
    assert "Traceback" not in output
    assert names(folder) == ["iteration-000000005.pt", "iteration-000000010.pt"]

    (small_disk / "ballast").unlink()
    assert launcher.run(f"resume={folder}")["iterations"] == 40
    assert torch.equal(runs.weights(folder), faulty.uninterrupted(TWO_RANKS)[1])


def test_a_write_that_fails_halfway_leaves_nothing(cue):
    crawl = cue("crawl", iteration=11, seconds=3)
    with launched(*ARGUMENTS, "log.every=1K", "hydra.run.dir=run") as job:
        crawl.wait()
        limit = Path("run/checkpoints/iteration-000000010.pt").stat().st_size // 2
        psutil.Process(job.pid).rlimit(resource.RLIMIT_FSIZE, (limit, limit))
        crawl.cancel()
        assert "iteration-000000015.pt: File too large" in job.expect(1)
    assert names("run") == ["iteration-000000005.pt", "iteration-000000010.pt"]
    assert runs.summary("run")["status"] == "failed"


@pytest.mark.parametrize("engine", ["torchgfn", "fast"])
def test_a_run_of_format_1_opens_and_trains_on(engine):
    """tests/fixtures/README.md says where the expected losses come from."""
    shutil.copytree(FORMAT_1, "run")
    run = launcher.load("run")
    assert run.evaluate()["eval/l1"] == pytest.approx(run.metrics[-1]["eval/l1"], abs=1e-9)
    launcher.run("resume=run", "schedule.n_trajectories=48", f"engine={engine}")
    expected = json.loads(FORMAT_1.with_name("format-1-losses.json").read_text())
    assert runs.column("run", "train/loss") == pytest.approx(expected, abs=1e-9)
