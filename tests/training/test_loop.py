import math
from collections import Counter

import numpy as np
import pytest
import torch

import launcher
from launcher import rng
from launcher.training import adam
from launcher.training.parameters import FlatParameters
from launcher.training.stopwatch import PHASES
from support.runs import TINY, column, rows, summary, train, weights


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("grad_clip", [None, 0.1])
def test_adam_takes_the_steps_of_torch(compiled, grad_clip, monkeypatch):
    def model():
        torch.manual_seed(0)
        return torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.Linear(5, 1)).double()

    if not compiled:  # the code that a GPU runs, on views of the same memory

        def tensor_step(*arguments):
            adam._tensor_step(*map(torch.from_numpy, arguments[:4]), *arguments[4:])

        monkeypatch.setattr(adam, "_compiled_step", tensor_step)
    ours, theirs = model(), model()
    optimizer = adam.Adam(FlatParameters(ours, 0.01, {"1": 0.2}), grad_clip, eps=1e-8)
    groups = [{"params": theirs[0].parameters(), "lr": 0.005}, {"params": theirs[1].parameters()}]
    reference = torch.optim.Adam(groups, lr=0.1)
    for inputs in torch.randn(8, 4, 3, dtype=torch.float64):
        reference.zero_grad()
        for network in (ours, theirs):
            network(inputs).square().mean().backward()
        norm = torch.nn.utils.clip_grad_norm_(theirs.parameters(), grad_clip or math.inf)
        assert optimizer.grad_norm() == pytest.approx(float(norm))
        optimizer.step(lr_scale=0.5, grad_norm=optimizer.grad_norm())
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=1e-12)


def test_keyed_draws_are_uniform_and_unrelated():
    key = rng.key(0, rng.Stream.ACTIONS)
    draws = rng.uniform(key, np.arange(400)[:, None], np.arange(250))
    counts = np.array(list(Counter((draws * 20).astype(int).ravel()).values()))
    assert ((counts - 5000) ** 2 / 5000).sum() < 43.8  # chi-squared, 19 degrees of freedom, 0.1%
    others = [rng.key(1, rng.Stream.ACTIONS), rng.key(0, rng.Stream.REPLAY)]
    related = [np.roll(draws, 1, 0), np.roll(draws, 1, 1)]
    related += [rng.uniform(k, np.arange(400)[:, None], np.arange(250)) for k in others]
    assert all(abs(np.corrcoef(draws.ravel(), r.ravel())[0, 1]) < 0.012 for r in related)
    assert rng.uniform(key, 123, 45) == draws[123, 45]


def test_the_main_job_learns_its_target():
    metrics = train("run", "+experiment=hypergrid")["metrics"]
    # 64 cells of 0.1, 16 corner cells with 0.5 more, and 4 modes with 2 more: Z = 22.4.
    assert metrics["train/log_z"] == pytest.approx(math.log(22.4), abs=0.02)
    assert metrics["eval/l1"] <= 0.005
    assert metrics["train/modes_found"] == 4
    assert (metrics["iteration"], metrics["trajectories"]) == (2000, 32_000)


@pytest.mark.parametrize("loss", ["db", "modified_db", "subtb", "fm", "log_variance"])
def test_each_loss_learns_the_distribution_and_log_z(loss):
    small = (
        "env.height=4",
        "policy.hidden_dim=64",
        "algorithm.lr=0.01",
        "schedule.n_trajectories=8K",
    )
    metrics = train("run", f"algorithm={loss}", *small)["metrics"]
    assert metrics["eval/l1"] < 0.02
    # 16 cells of 0.1, and 4 corners with 0.5 more.
    assert metrics["train/log_z"] == pytest.approx(math.log(3.6), abs=0.02)
    assert metrics["eval/log_z_error"] < 0.02


def test_the_tabular_policy_learns():
    tabular = ("policy=tabular", "algorithm.lr=0.1", "schedule.batch_size=64")
    assert (
        train("run", "env.height=4", *tabular, "schedule.n_trajectories=12K")["metrics"]["eval/l1"]
        < 0.03
    )


@pytest.mark.parametrize(
    ("decay", "factors"),
    [("constant", [1, 1, 1]), ("linear", [1, 0.75, 0.5]), ("cosine", [1, 0.8535534, 0.5])],
)
def test_the_rate_follows_the_trajectories_consumed(decay, factors):
    steps = ("schedule.steps=0:10 20:20", "schedule.n_trajectories=40")
    train("run", *TINY, *steps, f"schedule.lr_decay={decay}")
    assert column("run", "train/lr") == pytest.approx([1e-3 * factor for factor in factors])


def test_a_budget_in_steps_ends_with_the_batch_that_reaches_it():
    train("run", *TINY, "schedule.n_trajectories=null", "schedule.n_env_steps=300")
    *_, before, last = column("run", "env_steps")
    assert before < 300 <= last
    assert last == pytest.approx(16 * sum(column("run", "train/mean_length")))


@pytest.mark.parametrize("exact", [True, False])
def test_evaluating_never_changes_training(exact):
    job = (*TINY, "algorithm=log_variance", "schedule.n_trajectories=160")
    job += () if exact else ("eval.max_states=0",)
    train("often", *job, "eval.every=1")
    train("once", *job, "log.every=100")
    assert torch.equal(weights("often"), weights("once"))
    (last,) = rows("once")
    assert ("eval/l1" in last, "eval/sampled_log_z" in last) == (exact, not exact)


def test_seeds_differ():
    for seed in (0, 1):
        train(f"run-{seed}", *TINY, "schedule=debug", f"seed={seed}")
    assert column("run-0", "train/loss") != column("run-1", "train/loss")


@pytest.mark.parametrize("engine", ["fast", "torchgfn"])
def test_a_loss_that_is_not_finite_stops_every_rank(engine):
    diverging = ("algorithm.lr=1e30", "hardware.nproc_per_node=2", f"engine={engine}")
    with pytest.raises(launcher.LauncherError, match=r"Iteration 2 is not finite.*algorithm.lr"):
        train("run", *TINY, *diverging)
    assert summary("run")["status"] == "failed"
    assert column("run", "iteration") == [1]


def test_a_checkpoint_moves_between_engines():
    job = (*TINY, "hardware.precision=fp64", "schedule.lr_decay=constant", "algorithm=subtb")
    train("whole", *job, "schedule.n_trajectories=240", "engine=torchgfn")
    train("moved", *job, "schedule.n_trajectories=80", "engine=fast")
    launcher.run("resume=moved", "schedule.n_trajectories=160", "engine=torchgfn")
    launcher.run("resume=moved", "schedule.n_trajectories=240", "engine=fast")
    torch.testing.assert_close(weights("moved"), weights("whole"), rtol=0, atol=1e-9)


def test_the_phases_add_up_and_a_trace_is_written(tmp_path):
    train("run", *TINY, "schedule.n_trajectories=160", "profile=true")
    phases = sum(row[f"time/{phase}"] for row in rows("run") for phase in PHASES)
    assert phases == pytest.approx(rows("run")[-1]["time/elapsed"], rel=0.2)
    assert "accumulate" in (tmp_path / "run" / "trace.json").read_text()
