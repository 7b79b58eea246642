"""Evaluation, against what takes no dynamic programme."""

import math
from collections import Counter

import numpy as np
import pytest
import torch
from gfn.samplers import Sampler

from launcher.envs.exact import StateGraph
from launcher.gflownet.sampling import behaviour
from support.runs import train
from support.tasks import config_of, task_of

SPACES = [
    "env=hypergrid env.height=4",
    "env=conditional_hypergrid env.height=3",
    "env=ising env.side=2",
    "env=bit_sequence env.length=8",
    "env=bit_sequence env.length=8 env.autoregressive=false",
    "env=set_addition env.n_items=4 env.max_items=3",
    "env=binary_tree env.depth=3",
    "env=graph env.n_nodes=3",
    "env=bayesian_structure env.n_nodes=3",
]
SMALL = ("policy.hidden_dim=8", "hardware.precision=fp64", "engine=torchgfn")


def enumerate_trajectories(problem, pf):
    """Follow every trajectory by torchgfn's own steps, masks and distributions."""
    ends = Counter()

    def follow(state, probability):
        distribution = pf.to_probability_distribution(state, pf(state))
        for number, chance in enumerate(distribution.probs[0].tolist()):
            action = problem.actions(torch.tensor([number]))
            if chance and action.is_exit:
                ends[problem.encode(state).tobytes()] += probability * chance
            elif chance:
                follow(problem.env._step(state, action), probability * chance)

    follow(problem.start(1), 1.0)
    return ends


@pytest.mark.parametrize("space", SPACES)
def test_the_dynamic_programme_equals_a_sum_over_all_trajectories(space):
    with task_of(config_of(*space.split(), *SMALL)) as task, torch.no_grad():
        task.parameters.values.mul_(3)  # far from uniform
        pf, errors = task.model.pf, []
        for condition in task.problem.evaluated_conditions():
            problem = task.problem.given(condition[None])
            ends, graph = enumerate_trajectories(problem, pf), StateGraph.search(problem, 10**4)
            learned = graph.terminal_distribution(
                lambda states: behaviour(pf(states), task.problem.allowed(states), 0, 1, False), 7
            )
            assert len(ends) == len(graph.finals)
            expected = np.array([ends[row.tobytes()] for row in graph.finals])
            np.testing.assert_allclose(learned, expected, rtol=1e-10)
            rewards = problem.env.reward(problem.decode(graph.finals)).numpy()
            errors.append(abs(expected - rewards / rewards.sum()).sum())
        assert task.evaluate(None)["eval/l1"] == pytest.approx(np.mean(errors))


def test_a_space_too_large_to_list_gets_estimates():
    job = ("env=ising", "env.side=2", "env.coupling=0.1", "schedule=debug", "eval.max_states=80")
    metrics = train("run", *job, "eval.n_samples=4000")["metrics"]
    # Of 16 states, 2 have all 8 bonds agreeing, 2 have none, and 12 have half.
    log_z = math.log(2 * math.exp(0.8) + 2 * math.exp(-0.8) + 12)
    assert "eval/l1" not in metrics
    assert metrics["eval/sampled_log_z"] == pytest.approx(log_z, abs=0.05)
    assert metrics["eval/sampled_elbo"] < metrics["eval/sampled_log_z"]


@pytest.mark.parametrize(
    ("space", "z"),
    [("env=box env.delta=0.5", 0.1 + 0.5 / 4 + 2 / 25), ("env=line env.n_steps=2", 2)],
)
def test_continuous_densities_are_exact(space, z):
    """Importance sampling gives the true Z with any policies, if their densities are right."""
    with task_of(config_of(*space.split(), *SMALL, "eval.n_samples=20K")) as task:
        if "box" in space:
            for policy in (task.model.pf, task.model.pb):  # Beta(1, 1) keeps the weights bounded
                policy.module.last_layer.weight.data.zero_()
                policy.module.last_layer.bias.data.fill_(4.6 - math.log(198))[0] = 0
        assert task.evaluate(None)["eval/sampled_log_z"] == pytest.approx(math.log(z), abs=0.06)


@pytest.mark.parametrize("space", ["env=graph", "env=line", "env=box"])
def test_torchgfns_sampler_runs_our_policies_both_ways(space):
    with task_of(config_of(space, *SMALL)) as task:
        ends = task.model.sample_terminating_states(task.env, 8)
        back = Sampler(task.model.pb).sample_trajectories(task.env, states=ends)
        assert back.states[-1].is_initial_state.all()
