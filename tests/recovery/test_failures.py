"""A failed job ends promptly, names the rank at fault, and can restart."""

import pytest

from launcher import LauncherError
from support import faulty, runs
from support.faulty import ARGUMENTS, TWO_RANKS, assert_uninterrupted
from support.launches import launched, survivors

PROMPT = 15  # seconds
TIMEOUT = 4


@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("raise", "failed: .*RuntimeError: the oracle is down"),
        ("kill", "was killed by SIGKILL"),
        ("exit", "exited with status 7"),
    ],
)
def test_the_rank_that_failed_first_is_named(cue, action, message, rank):
    fault = cue(action, rank=rank)
    with pytest.raises(LauncherError, match=f"^Rank {rank} {message}") as raised:
        faulty.train("run", "hardware.nproc_per_node=3")
    assert fault.seconds_ago() < PROMPT
    assert "lost contact" not in str(raised.value)
    assert "resume=" in str(raised.value)
    assert runs.summary("run")["status"] == "failed"
    assert runs.summary("run")["error"].startswith(f"Rank {rank}")


@pytest.mark.parametrize(
    ("action", "rank", "ranks", "message"),
    [
        ("suspend", 1, 2, "error: Rank 1 stopped answering"),
        ("sleep", 1, 2, "error: Rank 1 hung: it made no progress for 4 s"),
        ("sleep", 0, 1, "(faults.py, line"),
        pytest.param("suspend", 0, 3, "error: Rank 0 stopped", marks=pytest.mark.extended),
        pytest.param("deadlock", 1, 3, "error: Rank 1 stopped", marks=pytest.mark.extended),
        pytest.param("deadlock", None, 2, "error: Ranks 0, 1 stopped", marks=pytest.mark.extended),
        pytest.param("deadlock", 0, 1, "in _deadlock", marks=pytest.mark.extended),
    ],
)
def test_a_hung_job_ends_soon_after_its_timeout(cue, action, rank, ranks, message):
    fault = cue(action, rank=rank)
    with launched(
        *ARGUMENTS, f"hardware.nproc_per_node={ranks}", f"hardware.timeout={TIMEOUT}"
    ) as job:
        fault.wait()
        family = job.family()
        assert message in job.expect(1)
    assert TIMEOUT - 1 < fault.seconds_ago() < TIMEOUT + PROMPT
    assert survivors(family) == []


@pytest.mark.extended
def test_a_rank_that_was_slow_to_start_waiting_is_not_blamed(cue):
    cue("crawl", rank=0, seconds=2)
    cue("suspend", rank=1)
    with pytest.raises(LauncherError, match=r"^Rank 1 stopped answering"):
        faulty.train("run", TWO_RANKS, f"hardware.timeout={TIMEOUT}")


def test_a_failure_with_wandb_on_is_prompt_too(cue):
    fault = cue("kill", rank=1)
    with launched(*ARGUMENTS, TWO_RANKS, "wandb.mode=offline") as job:
        assert "error: Rank 1 was killed by SIGKILL" in job.expect(1)
    assert fault.seconds_ago() < PROMPT


@pytest.mark.parametrize("layout", [(), (TWO_RANKS,)], ids=["one rank", "two ranks"])
def test_restarts_end_with_the_uninterrupted_result(cue, capsys, layout):
    cue("kill", iteration=13, rank=0, once=True)
    cue("raise", iteration=27, rank=len(layout), once=True)
    faulty.train("run", *layout, "hardware.max_restarts=2")
    assert "Restart 2 of 2" in capsys.readouterr().err
    assert_uninterrupted("run", *layout)


def test_restarts_run_out(cue, capsys):
    cue("raise")
    with pytest.raises(LauncherError, match="the oracle is down"):
        faulty.train("run", "hardware.max_restarts=2")
    assert capsys.readouterr().err.count("Restart ") == 2


def test_a_failure_that_would_only_repeat_is_not_restarted(capsys):
    with pytest.raises(LauncherError, match="is not finite"):
        faulty.train("run", "algorithm.lr=1e30", "hardware.max_restarts=2")
    assert "Restart " not in capsys.readouterr().err
