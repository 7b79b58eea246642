"""Every engine, whole or in pieces, gives torchgfn's own loss and gradient."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from gfn.containers import Trajectories

from launcher.batching.plan import Share
from launcher.errors import ConfigError
from launcher.gflownet.engine import Draw
from launcher.gflownet.fast.matmul import add_product, transpose_columns
from launcher.gflownet.fast.tensor import TensorLattice
from launcher.training.task import Iteration
from launcher.trajectories import PackedTrajectories
from support.tasks import ENGINES, LOSSES, config_of, gradients, task_of

BASE = ("hardware.precision=fp64", "policy.hidden_dim=19", "algorithm.epsilon=0.2")
PROBLEMS = {
    "grid": ("env.ndim=3", "env.height=4", "algorithm.temperature=1.5"),
    "sequence": ("env=sequence", "env.table=scores.csv"),
    "bits": ("env=bit_sequence",),
    "bits-in-any-order": ("env=bit_sequence", "env.autoregressive=false"),
    "ising": ("env=ising",),
    "sets": ("env=set_addition", "env.n_items=5", "env.max_items=3"),
}


@pytest.fixture(autouse=True)
def _table_of_several_lengths():
    Path("scores.csv").write_text("sequence,score\nA,1\nCAB,3\nABCA,2\nBBB,5\nCCCC,0.5\n")


def step(task, count, micro_batch_size):
    """Return the trajectories, loss and gradient of one iteration."""
    indices = range(100, 100 + count)
    batch = task.collect(Iteration(Share(count, count, indices, indices), 0, 0.0), micro_batch_size)
    totals = task.statistics(batch, micro_batch_size)
    loss = task.accumulate(batch, totals, micro_batch_size)[0]
    return PackedTrajectories.join(batch.fresh), loss, gradients(task)


def torchgfn_step(task, batch):
    """torchgfn's loss on the whole batch, with states and rewards from its own environment."""
    env, paths = task.env, np.split(batch.actions, batch.lengths.cumsum()[:-1])
    states, actions = [env.reset((batch.size,))], []
    for t in range(batch.lengths.max()):
        column = [[path[t] if t < len(path) else -1] for path in paths]
        actions.append(env.actions_from_tensor(torch.tensor(column, dtype=torch.long)))
        states.append(env._step(states[-1], actions[-1]))
    trajectories = Trajectories(
        env, env.States.stack(states), env.Actions.stack(actions), torch.tensor(batch.lengths)
    )
    loss = task.model.loss_from_trajectories(env, trajectories)
    loss.backward()
    return loss.item(), gradients(task)


def assert_engines_match_torchgfn(*overrides, count=13, threads=1):
    config = config_of(*BASE, *overrides, "engine=torchgfn")
    with task_of(config) as reference:
        expected_batch, _, _ = step(reference, count, None)
        expected_loss, expected = torchgfn_step(reference, expected_batch)
    assert any(gradient.abs().max() > 1e-3 for gradient in expected.values())

    for engine, choices in ENGINES.items():
        choice = dict(override.split("=") for override in choices)
        with task_of(replace(config, **choice), threads) as task:
            for size in (None, count // 3 + 1):
                batch, loss, found = step(task, count, size)
                for column, expected_column in zip(batch, expected_batch, strict=True):
                    np.testing.assert_array_equal(column, expected_column)
                assert loss == pytest.approx(expected_loss, rel=1e-10), engine
                torch.testing.assert_close(found, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("problem", "loss"),
    [
        (p, loss)
        for p in PROBLEMS
        for loss in LOSSES
        if loss != "modified_db" or p in ("grid", "sets")
    ],
)
def test_each_loss_on_each_problem(problem, loss):
    assert_engines_match_torchgfn(*PROBLEMS[problem], *LOSSES[loss])


@pytest.mark.parametrize("backward", ["learned", "uniform"])
@pytest.mark.parametrize("layers", [1, 3])
def test_other_shapes_of_network(backward, layers):
    shape = (f"policy.backward={backward}", f"policy.n_layers={layers}")
    assert_engines_match_torchgfn("algorithm=subtb", *shape)


def test_a_network_wider_than_a_mask():
    assert_engines_match_torchgfn("policy.hidden_dim=203", "policy.n_layers=3", count=3)


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_a_batch_too_large_to_keep_the_first_layer(monkeypatch, layers):
    monkeypatch.setattr("launcher.gflownet.fast.lane._KEPT_BYTES", 0)
    wide = ("env.ndim=12", "algorithm.epsilon=1", "policy.backward=learned")
    assert_engines_match_torchgfn(f"policy.n_layers={layers}", *wide, count=40)


@pytest.mark.parametrize("loss", ["tb", "fm", "log_variance"])
def test_many_states_on_several_threads(loss):
    # Enough states that each thread's table must grow, and span several blocks of rows.
    wide = ("env.ndim=12", "env.height=4", "algorithm.epsilon=1")
    assert_engines_match_torchgfn(*LOSSES[loss], *wide, count=400, threads=3)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_batch_in_which_every_trajectory_exits_at_once(engine):
    with task_of(config_of(*BASE, "algorithm=modified_db", *ENGINES[engine])) as task:
        task.model.pf.module.last_layer.bias.data[-1] = 100
        task._loss = replace(task._loss, epsilon=0.0)
        batch, loss, found = step(task, 4, None)
    assert batch.lengths.tolist() == [1, 1, 1, 1]
    assert loss == 0
    assert not any(gradient.any() for gradient in found.values())


@pytest.mark.parametrize("engine", ENGINES)
def test_actions_follow_temperature_and_then_epsilon(engine):
    with task_of(config_of(*BASE, "env.ndim=1", "env.height=2", *ENGINES[engine])) as task:
        head = task.model.pf.module.last_layer
        head.weight.data.zero_()
        head.bias.data.copy_(torch.tensor([np.log(9.0), 0.0]))
        batch, log_pf = task._engine.sample(range(20_000), Draw(7, epsilon=0.2, temperature=2.0))
    # Temperature 2 turns odds of 9 into 3, and then 0.8 * 0.75 + 0.2 * 0.5 = 0.7.
    moved = batch.lengths == 2
    assert moved.mean() == pytest.approx(0.7, abs=0.01)
    np.testing.assert_allclose(np.exp(log_pf), np.where(moved, 0.7, 0.3))


@pytest.mark.parametrize("engine", ENGINES)
def test_the_worst_case_takes_every_step(engine):
    with task_of(config_of(*BASE, *PROBLEMS["grid"], *ENGINES[engine])) as task:
        batch, _ = task._engine.sample(range(9), Draw(0, epsilon=1.0, longest=True))
    assert batch.lengths.tolist() == [3 * 3 + 1] * 9


@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_static_rollout_reads_no_value_and_has_fixed_shapes(problem):
    # Meta tensors have shapes but no values: a host sync or a data-dependent shape raises.
    with task_of(config_of(*BASE, *PROBLEMS[problem], *ENGINES["tensor"])) as task:
        engine, lattice = task._engine, task.problem.lattice
        task.model.to("meta")
        engine._rules = TensorLattice(lattice, torch.device("meta"))
        draws, settings = (torch.empty(s, device="meta") for s in [(lattice.max_steps, 6), 2])
        rollout = engine.static_rollout(draws, settings, longest=False)
    assert rollout.slots.shape == (lattice.max_steps, 6, lattice.n_slots)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (("policy=tabular", "fast_path=compiled"), "does not serve a policy other than a ReLU MLP"),
        (("env=box", "engine=fast"), "engine: the fast engine does not serve"),
    ],
)
def test_an_engine_that_cannot_apply_is_refused(overrides, message):
    with pytest.raises(ConfigError, match=message), task_of(config_of(*overrides)):
        pass


def test_auto_says_why_it_falls_back():
    with task_of(config_of("env=box")) as task:
        assert task.engine == "torchgfn"
        assert any("torchgfn, because the fast engine does not" in note for note in task.notes)


def test_bf16_lowers_the_network_only():
    with task_of(config_of("hardware.precision=bf16", "algorithm=subtb")) as task:
        seen = []
        task.model.pf.module.trunk.register_forward_hook(lambda _, x, y: seen.append(y.dtype))
        _, loss, found = step(task, 8, None)
    with task_of(config_of("algorithm=subtb")) as task:
        _, exact, _ = step(task, 8, None)
    assert set(seen) == {torch.bfloat16}
    assert {gradient.dtype for gradient in found.values()} == {torch.float32}
    assert loss == pytest.approx(exact, rel=0.05)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_matrix_kernels_match_numpy_at_every_edge(dtype):
    generator = np.random.default_rng(0)
    for rows in range(1, 16):
        for columns in (1, 16, 45, 64):
            a, b, c = (
                generator.normal(size=(height, width + 1)).astype(dtype)[:, :width]
                for height, width in [(7, rows), (7, columns), (rows, columns)]
            )
            expected = c + a.T @ b
            add_product(c, a.T, b)
            np.testing.assert_allclose(c, expected, atol=1e-5)
            flipped = np.empty((columns, rows), dtype)
            transpose_columns(flipped, c, np.arange(columns, dtype=np.uint64)[::-1])
            np.testing.assert_array_equal(flipped, c.T[::-1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_product_that_skips_zeros_matches_numpy(dtype, order):
    generator = np.random.default_rng(0)
    for _ in range(60):
        rows, inner, columns = generator.choice([1, 17, 63, 64, 65, 128, 150], size=3)
        a, b, c = (
            generator.normal(size=(height + 1, width + 1)).astype(dtype, order=layout)[1:, 1:]
            for height, width, layout in [
                (rows, inner, order),
                (inner, columns, "C"),
                (rows, columns, "C"),
            ]
        )
        a *= generator.random(a.shape) < generator.choice([0, 0.5, 1])
        a[-1, generator.integers(inner)] = np.nan  # a diverged run must not pass for zeros
        expected = c + a @ b
        add_product(c, a, b)
        assert np.isnan(c[-1]).all()
        np.testing.assert_allclose(c, expected, atol=1e-4)
