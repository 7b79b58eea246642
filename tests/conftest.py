import os

import pytest
from hypothesis import settings

# Whatever account or cluster the machine has, the tests use none of it.
for name in list(os.environ):
    if name.startswith(("WANDB_", "TORCHELASTIC_")) or name in ("RANK", "SLURM_STEP_NUM_TASKS"):
        del os.environ[name]
os.environ.update(WANDB_ERROR_REPORTING="false", WANDB_MODE="offline")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cue(tmp_path_factory, monkeypatch):
    """Arms the faults of tests/plugins/faults.py for the jobs that this test starts."""
    from support.faulty import Cue

    monkeypatch.setenv("FAULTS", str(tmp_path_factory.mktemp("cues")))
    return Cue
