"""What every built-in environment must do."""

import math

import polars as pl
import pytest
import torch

import launcher
from launcher.envs.check import check_problem
from launcher.envs.exact import StateGraph
from launcher.gflownet.engine import Draw
from support.runs import column, train, weights
from support.tasks import config_of, task_of

# Each with a loss that needs more than the count of trajectories, where it has one.
DISCRETE = {
    "conditional_hypergrid": "env=conditional_hypergrid env.height=5 algorithm=fm",
    "bits": "env=bit_sequence env.length=8 env.word_size=2 algorithm=fm",
    "bits_any_order": "env=bit_sequence env.length=8 env.autoregressive=false algorithm=subtb",
    "ising": "env=ising env.side=2 algorithm=log_variance",
    "sets": "env=set_addition env.n_items=6 env.max_items=3 algorithm=modified_db",
    "tree": "env=binary_tree env.depth=3 algorithm=db",
    "graph": "env=graph env.n_nodes=3 algorithm=db",
    "dags": "env=bayesian_structure env.n_nodes=3 algorithm=modified_db",
    "transformer": "env=sequence policy=transformer algorithm=fm eval.max_states=0",
}
CONTINUOUS = {"box": "env=box algorithm=subtb", "line": "env=line algorithm=log_variance"}
ALL = DISCRETE | CONTINUOUS
SMALL = ("policy.hidden_dim=8", "hardware.precision=fp64", "eval.n_samples=8", "log.every=1")
GROWING = ("schedule.steps=0:5 10:9", "schedule.lr_decay=constant", "schedule.n_trajectories=37")
SPLIT = ("hardware.nproc_per_node=2", "hardware.micro_batch_size=2")


def every(names, quick):
    """Parametrise over `names`, of which all but `quick` are left to the extended run."""
    marked = [pytest.param(n, marks=() if n in quick else pytest.mark.extended) for n in names]
    return pytest.mark.parametrize("name", marked)


def samples(folder):
    return pl.read_parquet(f"{folder}/samples/*.parquet")


@pytest.mark.parametrize(
    "overrides", [*ALL.values(), "env=hypergrid", "env=graph env.directed=true"]
)
def test_it_passes_the_checks_that_a_users_must(overrides):
    with task_of(config_of(*overrides.split(), *SMALL, "engine=torchgfn")) as task:
        policy = None if task.problem.n_actions else task.model.pf
        launcher.check_env(task.env, 20, policy)
        check_problem(task.problem, 20, policy, seed=1)  # with what the problem declares, too


@every(DISCRETE, quick=("conditional_hypergrid", "bits", "sets", "graph", "transformer"))
def test_ranks_and_micro_batches_do_not_change_what_is_learned(name):
    job = (*DISCRETE[name].split(), *SMALL, *GROWING, "algorithm.epsilon=0.2")
    train("one", *job)
    train("two", *job, *SPLIT)
    assert column("two", "train/loss") == pytest.approx(column("one", "train/loss"), rel=1e-7)
    assert column("two", "train/grad_norm") == pytest.approx(column("one", "train/grad_norm"))
    assert column("two", "batch_size") == [5, 5, 9, 9, 9]


@every(ALL, quick=("conditional_hypergrid", "dags", "box"))
def test_a_resumed_run_with_replay_ends_as_an_unbroken_one_and_can_be_sampled(name):
    job = (*ALL[name].split(), *SMALL, *GROWING, *SPLIT, "replay=fifo", "replay.warmup=0")
    train("whole", *job)
    train("broken", *job, "schedule.n_trajectories=19")
    launcher.run("resume=broken", "schedule.n_trajectories=37")
    assert sum(column("whole", "replay/replayed")) > 0
    assert torch.equal(weights("broken"), weights("whole"))

    train("drawn", "mode=sample", "run=broken", "sample.n=12", "sample.shard_size=6")
    rows = samples("drawn")
    assert rows["index"].to_list() == list(range(12))
    assert rows["log_pf"].is_finite().all()
    assert rows[6:].equals(launcher.load("whole").sample(6, start=6))


@pytest.mark.parametrize("name", ["conditional_hypergrid", "graph", "box", "line"])
def test_trajectories_rebuilt_from_their_actions_score_the_same(name):
    space = ALL[name].split()[0]
    with task_of(config_of(space, *SMALL)) as task:
        engine = task._engine
        batch, _ = engine.sample(range(12), Draw(key=1))
        scores = engine.scores(batch)
        assert engine.scores(batch.take(slice(3, 9))) == pytest.approx(scores[3:9])


@every(ALL, quick=("dags", "line"))
@pytest.mark.parametrize("option", ["hardware.micro_batch_size=auto", "hardware.precision=bf16"])
def test_it_finds_a_micro_batch_and_runs_in_bfloat16(name, option):
    summary = train("run", *ALL[name].split(), *SMALL, *GROWING, option)
    assert math.isfinite(summary["metrics"]["train/loss"])


@pytest.mark.parametrize("name", ["bits", "bits_any_order", "ising", "sets"])
def test_the_lattice_describes_the_environment(name):
    """The fast engine knows only the lattice, and torchgfn only the environment."""
    for engine in ("fast", "torchgfn"):
        train(engine, *DISCRETE[name].split(), *SMALL, *GROWING, f"engine={engine}")
    assert column("fast", "train/loss") == pytest.approx(column("torchgfn", "train/loss"))


@pytest.mark.parametrize("name", ["bits", "bits_any_order", "ising", "sets", "tree"])
def test_a_table_has_a_row_of_its_own_for_each_state(name):
    with task_of(config_of(*DISCRETE[name].split(), "policy=tabular")) as task:
        rows = StateGraph.search(task.problem, 1000)._rows
        indices = task.env.get_states_indices(task.problem.decode(rows))
        assert len(indices.unique()) == len(rows) == task.problem.n_states
        assert indices.min() >= 0 and indices.max() < task.env.n_states
        task.rehearse(4)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env=ising algorithm=modified_db", "algorithm: modified_db needs"),
        ("env=set_addition env.fixed_length=true algorithm=modified_db", "algorithm: modified_db"),
        ("env=graph algorithm=fm", "algorithm: fm sums"),
        ("env=box algorithm=fm", "algorithm: fm sums"),
        ("env=conditional_hypergrid algorithm=log_variance", "algorithm: log_variance fits one"),
        ("env=conditional_hypergrid policy=tabular", "policy: a table needs"),
        ("env=line policy=tabular", "policy: a table needs"),
        ("env=graph policy=transformer", "policy: the transformer reads"),
        ("env=line policy.backward=uniform", "policy.backward: uniform needs"),
        ("env=line algorithm.epsilon=0.1", "algorithm.epsilon: .* takes no epsilon"),
        ("env=box algorithm.temperature=2", "algorithm.temperature: .* takes no temperature"),
        ("env=box sync=average sync.epsilon_range=[0,0.1]", "sync.epsilon_range: "),
        ("env=bit_sequence env.length=12", "env.length: .* multiple of 8"),
        ("env=bit_sequence env.word_size=3", "env.word_size: 3 does not divide"),
        ("env=bit_sequence env.n_modes=26", "env.n_modes: 16 bits allow 25"),
        ("env=set_addition env.max_items=13", "env.max_items: "),
        ("env=line env.means=[1]", "env.deviations: there are 2, for 1"),
    ],
)
def test_what_an_environment_cannot_take_is_refused_before_any_rank_starts(overrides, message):
    with pytest.raises(launcher.ConfigError, match=message):
        train("run", *overrides.split(), "hardware.nproc_per_node=2")


def test_box_is_not_sampled_at_a_temperature():
    train("run", "env=box", *SMALL, *GROWING)
    with pytest.raises(launcher.ConfigError, match=r"sample\.temperature: "):
        train("drawn", "mode=sample", "run=run", "sample.temperature=2")
