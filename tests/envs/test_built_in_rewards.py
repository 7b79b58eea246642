"""Each built-in reward, by hand or against torchgfn's own."""

import math
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gfn import gym
from gfn.gym.discrete_ebm import IsingModel

from launcher import ConfigError
from launcher.envs.catalog import build_problem
from launcher.envs.exact import StateGraph
from launcher.envs.observations import read_observations
from launcher.envs.torch_globals import default_dtype
from support.tasks import config_of


def problem_of(overrides):
    return build_problem(config_of(*overrides.split()).env, torch.device("cpu"))


def rewards_by_object(problem):
    graph = StateGraph.search(problem, 10**6)
    objects = (
        x if isinstance(x, str) else tuple(x) for x in problem.objects(graph.finals).tolist()
    )
    return dict(zip(objects, np.exp(graph.log_rewards), strict=True))


def test_a_sequence_has_its_scaled_score_cubed_or_the_floor(tmp_path):
    (tmp_path / "scores.csv").write_text("sequence,score\nAA,-1\nAC,1\nCA,3\nC,2\n")
    rewards = rewards_by_object(problem_of("env=sequence env.table=scores.csv"))
    expected = {"AA": 0.001, "AC": 1 / 8, "CA": 1, "CC": 0.001, "A": 0.001, "C": 27 / 64}
    assert rewards == pytest.approx(expected)


@pytest.mark.parametrize("autoregressive", [True, False])
def test_bit_strings_score_as_in_torchgfn(autoregressive):
    problem = problem_of(f"env=bit_sequence env.autoregressive={autoregressive} env.length=24")
    theirs = gym.BitSequence(4, 24, n_modes=4, temperature=0.5)
    words = np.random.default_rng(0).integers(16, size=(200, 6), dtype=np.int8)
    states = theirs.States(torch.tensor(words).long())
    assert problem.log_rewards(words).tolist() == theirs.log_reward(states).tolist()
    assert problem.objects(words).tolist() == states.to_str()


def test_ising_scores_as_in_torchgfn():
    couplings = torch.zeros(9, 9)
    for row, column in np.ndindex(3, 3):
        for other in (row * 3 + (column + 1) % 3, (row + 1) % 3 * 3 + column):
            couplings[row * 3 + column, other] = 0.3
    theirs = gym.DiscreteEBM(9, IsingModel(couplings))
    states = theirs.terminating_states
    rewards = rewards_by_object(problem_of("env=ising"))
    ours = [rewards[tuple(spins)] for spins in (2 * states.tensor - 1).tolist()]
    assert ours == pytest.approx(theirs.reward(states).tolist(), rel=1e-5)
    assert rewards[(1,) * 9] == pytest.approx(math.exp(18 * 0.3))


def test_a_set_is_worth_its_items():
    sets = "env=set_addition env.n_items=3 env.max_items=2"
    pairs = {(1, 1, 0): math.exp(-2), (1, 0, 1): 1, (0, 1, 1): math.exp(2)}
    smaller = {(0, 0, 0): 1, (1, 0, 0): math.exp(-2), (0, 1, 0): 1, (0, 0, 1): math.exp(2)}
    assert rewards_by_object(problem_of(sets)) == pytest.approx(pairs | smaller)
    assert rewards_by_object(problem_of(f"{sets} env.fixed_length=true")) == pytest.approx(pairs)


def test_leaves_are_numbered_from_the_left():
    expected = {(0,): 1, (1,): math.exp(-2), (2,): 1, (3,): math.exp(2)}
    assert rewards_by_object(problem_of("env=binary_tree env.depth=2")) == pytest.approx(expected)


def test_the_modes_of_the_graph_reward_are_the_rings():
    undirected = rewards_by_object(problem_of("env=graph"))
    assert (len(undirected), sum(reward == 1 for reward in undirected.values())) == (64, 3)
    assert undirected[(0,) * 16] == pytest.approx(math.exp(-8))
    directed = rewards_by_object(problem_of("env=graph env.n_nodes=3 env.directed=true"))
    rings = {(0, 1, 0, 0, 0, 1, 1, 0, 0), (0, 0, 1, 1, 0, 0, 0, 1, 0)}
    assert {graph for graph, reward in directed.items() if reward == 1} == rings


@pytest.mark.parametrize("condition", [0.0, 0.3, 1.0])
def test_the_conditional_grid_scores_as_in_torchgfn(condition):
    theirs = gym.ConditionalHyperGrid(2, 8)
    points = np.indices((8, 8)).reshape(2, -1).T
    states = theirs.States(torch.tensor(points), torch.full((64, 1), condition))
    problem = problem_of("env=conditional_hypergrid").given(np.array([[condition]]))
    assert np.exp(problem.log_rewards(points)) == pytest.approx(theirs.reward(states).numpy())


def test_dags_score_as_in_torchgfn(monkeypatch):
    # Its scorer imports pandas only to annotate the table that it is given.
    monkeypatch.setitem(sys.modules, "pandas", SimpleNamespace(DataFrame=object))
    from gfn.gym.helpers.bayesian_structure import priors, scores

    monkeypatch.delitem(sys.modules, "pandas")
    data = np.random.default_rng(1).normal(size=(30, 4)).cumsum(axis=1) + 1
    np.savetxt("data.csv", data, delimiter=",", header="a,b,c,d", comments="")
    problem = problem_of("env=bayesian_structure env.data=data.csv")
    graph = StateGraph.search(problem, 543)
    assert len(graph.finals) == problem.n_states == 543  # OEIS A003024
    with default_dtype(torch.float64):
        table = SimpleNamespace(columns="abcd", shape=data.shape, values=data)
        theirs = scores.BGeScore(table, priors.UniformPrior())
        expected = theirs.state_evaluator(problem.decode(graph.finals)).numpy()
    np.testing.assert_allclose(graph.log_rewards - graph.log_rewards[0], expected, atol=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "a;b\r\n1,5;-2\r\n3;0,25\r\n",
        "Trial 4, second day\t\n\na\tb\t\n1.5\t-2\t\n3\t0.25\t\n",
        ",a,b\n0,1.5,-2\n1,3,0.25\n",
        '"a","b"\n"1,5","-2"\n"3","0,25"\n',
    ],
)
def test_observations_as_people_save_them(tmp_path, text):
    (tmp_path / "data.csv").write_text(text, encoding="utf-8-sig")
    assert read_observations(tmp_path / "data.csv").tolist() == [[1.5, -2], [3, 0.25]]


def test_only_a_first_column_with_no_name_is_left_out(tmp_path):
    (tmp_path / "data.csv").write_text(",a,,c\n0,1,2,3\n")
    assert read_observations(tmp_path / "data.csv").tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3,4\n", "must name two or more variables"),
        ("a b\n1 2\n", "with commas"),
        ("a,b\n1,5,2\n", "line 2 of"),
        ("a,b\n1,2\n3\n", "line 3 of"),
        ("a\tb\n1,234\t2\n", "line 2 of"),
        ("a,b\n1,2\n\n3,\n", "line 4 of"),
        ("a,b\n1,nan\n", "line 2 of"),
    ],
)
def test_bad_observations_are_refused(tmp_path, text, message):
    (tmp_path / "data.csv").write_text(text)
    with pytest.raises(ConfigError, match=f"env.data: .*{message}"):
        problem_of("env=bayesian_structure env.data=data.csv")
