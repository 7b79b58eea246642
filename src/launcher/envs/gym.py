"""Builds the Gymnasium environment that a config describes, or says why it cannot be used."""

import inspect
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers

from launcher.config.build import build, to_plain
from launcher.config.env import CustomEnvConfig
from launcher.config.ppo import GymnasiumConfig
from launcher.errors import ConfigError, LauncherError, suggest
from launcher.plugins import describe, instantiate, locate

Env = gym.Env[Any, Any]

# Their statistics would differ between copies, move during evaluation and miss the checkpoint.
_STATEFUL_WRAPPERS = {
    wrappers.NormalizeObservation: "algorithm.normalize_observations",
    wrappers.NormalizeReward: "algorithm.normalize_rewards",
}


def as_gymnasium(config: CustomEnvConfig) -> GymnasiumConfig | CustomEnvConfig:
    """Read a section that has only a `_target_` as Gymnasium's, if that is what its class is."""
    factory = locate(config.target, "env")
    if inspect.isclass(factory) and issubclass(factory, gym.Env):
        return build(GymnasiumConfig, to_plain(config.target), "env.")
    return config


def name_of(config: GymnasiumConfig) -> str:
    return config.target.path if config.target else config.id


def make_env(config: GymnasiumConfig) -> Env:
    if target := config.target:
        target = replace(target, arguments=config.kwargs | target.arguments)
        env = _require_env(instantiate(target, "env"), "env._target_", target.path)
    else:
        env = _make_registered(config)
    for number, wrapper in enumerate(config.wrappers):
        key = f"env.wrappers[{number}]"
        env = _require_env(instantiate(wrapper, key, env=env), key, wrapper.path)
    return env


def check_env(env: Env, name: str) -> None:
    actions, observations = (getattr(env, f"{k}_space", None) for k in ("action", "observation"))
    continuous = isinstance(actions, spaces.Box) and np.issubdtype(actions.dtype, np.floating)
    if not (continuous or isinstance(actions, spaces.Discrete)):
        raise ConfigError(
            f"env: the action space of {name} is {actions}, but PPO needs Discrete or a Box of "
            "floats. Convert it with a gymnasium.ActionWrapper in env.wrappers."
        )
    if not _is_flat(observations):
        raise ConfigError(
            f"env: the observation space of {name} is {observations}, which does not flatten to "
            "a vector of one size. Convert it with a gymnasium.ObservationWrapper in env.wrappers."
        )
    for layer in _layers(env):
        for wrapper, key in _STATEFUL_WRAPPERS.items():
            if isinstance(layer, wrapper):
                raise ConfigError(
                    f"env.wrappers: {wrapper.__name__} keeps statistics that ranks do not share "
                    f"and checkpoints do not hold. Remove it, and set {key}=true."
                )


def episode_cap(env: Env, config: GymnasiumConfig) -> int:
    limits = [x._max_episode_steps for x in _layers(env) if isinstance(x, wrappers.TimeLimit)]
    if config.max_episode_steps:
        limits.append(config.max_episode_steps)
    if not limits:
        raise ConfigError(
            f"env.max_episode_steps: {name_of(config)} has no time limit, so an episode might "
            "never end. Set one, such as env.max_episode_steps=1000."
        )
    return min(limits)


def _make_registered(config: GymnasiumConfig) -> Env:
    name = config.id
    options = {"max_episode_steps": config.max_episode_steps, "disable_env_checker": True}
    arguments: dict[str, Any] = options | config.kwargs
    try:
        with warnings.catch_warnings():
            # Gymnasium would repeat its advice on versions for every copy, on every rank.
            warnings.filterwarnings("ignore", ".*(out of date|latest versioned environment)")
            return gym.make(name, **arguments)
    except (gym.error.DependencyNotInstalled, ImportError) as error:
        raise ConfigError(
            f"env.id: {name} needs a package that is not installed. Install it, or for your own "
            f"module add its folder to plugin_path. Gymnasium says: {error}"
        ) from None
    except gym.error.UnregisteredEnv:
        raise ConfigError(
            f"env.id: {name} is not registered (for another package's environment, write "
            f"MODULE:ID, such as ale_py:ALE/Pong-v5). {suggest(name, gym.registry)}"
        ) from None
    except gym.error.Error as error:
        raise ConfigError(f"env.id: Gymnasium refuses {name}: {error}") from None
    except LauncherError:
        raise
    except Exception as error:
        key = "env.kwargs" if config.kwargs else "env.id"
        raise ConfigError(f"{key}: {name} could not be built: {describe(error)}") from None


def _require_env(made: object, key: str, path: str) -> Env:
    if not isinstance(made, gym.Env):
        raise ConfigError(
            f"{key}: {path} gave a {type(made).__name__}. It must give one gymnasium.Env."
        )
    return made


def _is_flat(space: object) -> bool:
    try:
        return isinstance(space, spaces.Space) and spaces.flatdim(space) > 0
    except (NotImplementedError, ValueError):
        return False


def _layers(env: Env) -> Iterator[Env]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
