import math

import pytest

from support.runs import ROOT, train

EXPERIMENTS = sorted(path.stem for path in (ROOT / "conf" / "experiment").glob("*.yaml"))


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_every_shipped_experiment_runs_on_two_ranks(experiment):
    summary = train(
        "run", f"+experiment={experiment}", "schedule=debug", "hardware.nproc_per_node=2"
    )
    assert (summary["status"], summary["world_size"]) == ("finished", 2)
    assert any(name.startswith("eval/") for name in summary["metrics"])
    assert all(math.isfinite(value) for value in summary["metrics"].values())
