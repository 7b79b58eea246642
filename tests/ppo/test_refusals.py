"""What PPO cannot do is a config error that names its remedy, before any rank starts."""

from pathlib import Path

import pytest

from launcher import ConfigError
from support import runs
from support.ppo import CARTPOLE, CORRIDOR, train

SPACES = ("env._target_=rl_envs.with_spaces", "env.max_episode_steps=5")


def wrapped(wrapper):
    return f"env.wrappers=[{{_target_:{wrapper}}}]"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["env.id=CartPol-v1"], r"env.id: .* Did you mean CartPole-v1\?"),
        (["env.id=CartPole-v9"], r"env.id: CartPole-v9 is not registered .* Did you mean CartPole"),
        (["env.id=Pendulum-v0"], r"env.id: .*Pendulum-v1"),
        (["env.id=rl_envs:Absent-v0"], r"env.id: .* not installed.*a_simulator_that"),
        (["env.id=no_such_package:Thing-v0"], r"env.id: .* not installed.*no_such_package"),
        (["env.idd=Acrobot-v1"], r"env.idd: there is no such key.* Did you mean env.id\?"),
        (["env.kwargs={colour:red}"], r"env.kwargs: .*colour"),
        (["env._target_=rl_envs.Corridor"], r"env.max_episode_steps: .* has no time limit"),
        (["env._target_=fractions.Fraction"], r"env._target_: .* must give one gymnasium.Env"),
        ([*SPACES, "env.actions=multi"], r"action space .* MultiDiscrete.*ActionWrapper"),
        ([*SPACES, "env.actions=integers"], r"action space .* Box of floats"),
        ([*SPACES, "env.observations=sequence"], r"observation space .*ObservationWrapper"),
        ([wrapped("gymnasium.wrappers.NormalizeReward")], r"algorithm.normalize_rewards=true"),
        ([wrapped("rl_envs.Missing")], r"env.wrappers\[0\]._target_: rl_envs.Missing"),
        ([wrapped("rl_envs.Broken")], r"the simulator is down \(.*rl_envs.py, line \d+\)"),
        ([wrapped("rl_envs.Scaled,by:nan")], r"env: CartPole-v1 gave a reward .* not finite"),
        (["replay=fifo"], r"replay: .* Use replay=none"),
        (["engine=fast"], r"engine: .* Use engine=auto"),
        (["sync.epsilon_range=[0,0.1]"], r"sync.epsilon_range: .*algorithm.entropy_coef"),
        (["policy=transformer"], r"policy: .* Use policy=mlp"),
        (["eval.n_episodes=5"], r"eval.n_episodes: .* at least 20"),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_a_gymnasium_job_is_refused(overrides, message):
    with pytest.raises(ConfigError, match=message):
        train("run", "env=gymnasium", "hardware.nproc_per_node=2", *overrides)
    assert not Path("run/metrics.jsonl").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["env=box"], "discrete and unconditional"),
        (["env=conditional_hypergrid"], "discrete and unconditional"),
        (["env.R0=1e30"], "algorithm.maximize=log_reward"),
        (["policy=tabular", "algorithm.normalize_observations=true"], "Set it to false"),
    ],
)
def test_a_job_in_a_gflownet_environment_is_refused(overrides, message):
    with pytest.raises(ConfigError, match=message):
        runs.train("run", "algorithm=ppo", *overrides)


def test_a_gflownet_in_a_gymnasium_environment_exits_with_status_2():
    done = runs.cli("env=gymnasium", "algorithm=tb")
    assert done.returncode == 2
    assert "Add algorithm=ppo" in done.stderr


def test_a_gflownet_in_a_users_gymnasium_class_is_refused():
    Path("conf/env").mkdir(parents=True)
    Path("conf/env/mine.yaml").write_text("_target_: rl_envs.Corridor")
    with pytest.raises(ConfigError, match="Add algorithm=ppo"):
        runs.train("run", "env=mine", f"plugin_path=[{runs.PLUGINS}]", config_dir="conf")


@pytest.mark.parametrize("change", ["algorithm.normalize_observations=true", CORRIDOR[1]])
def test_a_checkpoint_is_read_only_as_it_was_trained(change):
    train("run", *CARTPOLE, "schedule.n_trajectories=7")
    with pytest.raises(ConfigError, match=f"trained otherwise: {change.partition('=')[0]} was"):
        runs.train("scored", "mode=evaluate", "run=run", change)
