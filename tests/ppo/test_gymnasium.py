"""Episodes, evaluation and sampling jobs, against Gymnasium stepped by hand."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import polars as pl
import pytest
import torch

import launcher
from launcher import LauncherError
from launcher.ppo.rollout import Draw
from launcher.rng import Stream
from support import runs
from support.ppo import CARTPOLE, CORRIDOR, DRIFT, FP64, NORMALISED, collect, task_of, train


def read(folder, run, *overrides):
    return runs.train(folder, f"run={run}", *overrides)


def samples(folder):
    return pl.read_parquet(f"{folder}/samples/*.parquet")


def test_an_episode_depends_on_its_index_and_not_on_its_company():
    with task_of("env=gymnasium", "env.id=Pendulum-v1", "env.max_episode_steps=70") as task:
        together, alone = collect(task, range(3, 8)).episodes, collect(task, range(7, 8)).episodes
    assert together.lengths.tolist() == [70] * 5
    np.testing.assert_allclose(together.actions[-70:], alone.actions, atol=1e-12)
    assert len(np.unique(together.actions)) == 350


def test_training_evaluation_and_sampling_share_no_reset():
    uses = (Stream.ACTIONS, Stream.EVALUATION, Stream.SAMPLING)
    seeds = [seed for use in uses for seed in Draw(0, use).reset_seeds(range(10_000))]
    assert len(set(seeds)) == 30_000
    assert min(seeds) >= 0 and max(seeds) < 2**32
    assert not set(seeds) & set(Draw(1, Stream.ACTIONS).reset_seeds(range(10_000)))


def test_an_episode_that_ends_by_itself_at_the_cap_is_terminated():
    with task_of(*CORRIDOR, "env.max_episode_steps=4") as task:
        episodes = collect(task, range(100)).episodes
    # The observation is the place, one-hot, and then the time.
    arrived = episodes.last_observations[:, 3] == 1
    assert (arrived & (episodes.lengths == 4)).any()
    assert episodes.terminated.tolist() == arrived.tolist()
    assert episodes.last_observations[:, 4].tolist() == episodes.lengths.tolist()
    assert set(episodes.lengths[~arrived]) == {4}


@pytest.mark.parametrize(("name", "cap"), [("CartPole-v1", 20), ("Pendulum-v1", 10)])
def test_sampled_episodes_replay_in_gymnasium(name, cap):
    train("run", "env=gymnasium", f"env.id={name}", f"env.max_episode_steps={cap}", *NORMALISED)
    summary = read("drawn", "run", "mode=sample", "sample.n=12", "sample.shard_size=5")
    frame, model = samples("drawn"), launcher.load("run").model
    assert frame["index"].to_list() == list(range(12))
    assert "object" not in frame.columns
    assert summary["metrics"]["sample/mean_return"] == pytest.approx(frame["return"].mean())

    env = gym.make(name, max_episode_steps=cap)
    for row in frame.iter_rows(named=True):
        seen, rewards = [env.reset(seed=row["reset_seed"])[0]], []
        for action in row["actions"]:
            discrete = isinstance(action, int)
            taken = action if discrete else np.float32(action).clip(-2, 2)
            observation, reward, terminated, truncated, _ = env.step(taken)
            seen.append(observation)
            rewards.append(reward)
        assert np.array_equal(seen, [*row["observations"], row["last_observation"]])
        assert rewards == row["rewards"]
        assert (row["return"], row["length"]) == (pytest.approx(sum(rewards)), len(rewards))
        assert (row["terminated"], row["truncated"]) == (terminated, truncated and not terminated)

        outputs = model.actor(torch.tensor(model.inputs(np.array(seen[:-1]))))
        policy = (
            torch.distributions.Categorical(logits=outputs)
            if discrete
            else torch.distributions.Normal(outputs, model.distribution.log_std.exp())
        )
        log_probs = policy.log_prob(torch.tensor(row["actions"])).flatten().tolist()
        assert row["log_probs"] == pytest.approx(log_probs, abs=1e-4)


def test_any_number_of_ranks_samples_the_same_episodes():
    train("run", *DRIFT, FP64)
    job = ("mode=sample", "sample.n=11", "sample.shard_size=4", "sample.temperature=2")
    read("one", "run", *job)
    read("two", "run", *job, "hardware.nproc_per_node=2")
    assert samples("one").equals(samples("two"))


def test_evaluation_is_the_mean_of_twenty_greedy_episodes():
    trained = train("run", *CARTPOLE)["metrics"]["eval/return"]
    actor, env, lengths = launcher.load("run").model.actor, gym.make("CartPole-v1"), []
    for seed in Draw(0, Stream.EVALUATION).reset_seeds(range(20)):
        observation, done = env.reset(seed=seed)[0], False
        lengths.append(0)
        while not done and lengths[-1] < 60:
            observation, _, done, _, _ = env.step(actor(torch.tensor(observation)).argmax().item())
            lengths[-1] += 1
    assert trained == pytest.approx(np.minimum(lengths, 20).mean())
    longer = read("scored", "run", "mode=evaluate", "env.max_episode_steps=60")
    assert longer["metrics"]["eval/return"] == pytest.approx(np.mean(lengths))


def test_a_budget_in_steps_ends_with_the_batch_that_reaches_it():
    train("run", *CORRIDOR, "schedule.n_trajectories=null", "schedule.n_env_steps=150")
    rows = runs.rows("run")
    steps = [0, *runs.column("run", "env_steps")]
    assert steps[-2] < 150 <= steps[-1]
    assert [7 * row["train/mean_length"] for row in rows] == pytest.approx(np.diff(steps))
    assert {"train/kl", "train/clip_fraction", "train/explained_variance"} < rows[0].keys()


@pytest.mark.parametrize(
    "section",
    [
        "name: gymnasium\nid: rl_envs:Corridor-v0\nkwargs: {length: 9}\nmax_episode_steps: 5",
        "name: gymnasium\n_target_: rl_envs.corridor\nlength: 9",
        "_target_: rl_envs.Corridor\nlength: 9\nmax_episode_steps: 5",
    ],
    ids=["registered", "function", "class"],
)
def test_a_users_environment_wrappers_and_network_come_from_files(section):
    wrappers = "wrappers: [{_target_: rl_envs.Scaled, by: 2}, {_target_: rl_envs.Scaled, by: -3}]"
    for group, text in {
        "env": f"{section}\n{wrappers}",
        "policy": "_target_: rl_envs.Network",
    }.items():
        Path("conf", group).mkdir(parents=True)
        Path("conf", group, "mine.yaml").write_text(text)
    job = ("env=mine", "policy=mine", "algorithm=ppo", "schedule=debug")
    runs.train("run", *job, f"plugin_path=[{runs.PLUGINS}]", config_dir="conf")
    # The corridor is longer than the cap, so every episode has 5 steps.
    assert runs.column("run", "train/return") == [5 * 2 * -3] * 5
    assert launcher.load("run").evaluate()["eval/return"] == -30


@pytest.mark.parametrize("experiment", ["cartpole", "acrobot", "pendulum"])
def test_each_experiment_runs_to_its_report(experiment):
    quick = ("schedule=debug", "schedule.n_trajectories=16", "env.max_episode_steps=20")
    runs.train("run", f"+experiment={experiment}", *quick, "log.report=true")
    assert "eval/return" in Path("run/report.html").read_text()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_run_that_diverges_within_its_first_iteration_blames_the_learning_rate():
    with pytest.raises(LauncherError, match=r"Iteration 1 is not finite.*Lower algorithm.lr"):
        train("run", *DRIFT, "algorithm.lr=1e4", "algorithm.minibatch_size=4")


def test_cartpole_is_learned_in_a_tenth_of_its_budget():
    summary = runs.train("run", "+experiment=cartpole", "schedule.n_env_steps=15K")
    assert runs.rows("run")[0]["train/return"] < 40
    assert summary["metrics"]["eval/return"] > 200


@pytest.mark.extended
def test_pendulum_reaches_its_target():
    assert runs.train("run", "+experiment=pendulum")["metrics"]["eval/return"] > -300
