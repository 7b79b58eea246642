"""The `algorithm` section of PPO, and the `env` section of a Gymnasium environment."""

from dataclasses import dataclass
from typing import Any, Literal

from launcher.config.options import Target, option, optional_section_target


@dataclass(frozen=True)
class PPOConfig:
    name: Literal["ppo"] = option("ppo", "Proximal policy optimisation.")
    lr: float = option(3e-4, "Adam's learning rate, for the actor and the critic.", at_least=0)
    epochs: int = option(4, "Passes over each batch.", at_least=1)
    minibatch_size: int = option(
        256, "Most environment steps behind an optimizer step, over all ranks.", at_least=1
    )
    gamma: float = option(0.99, "Discount for each step.", at_least=0, at_most=1)
    gae_lambda: float = option(0.95, "GAE's decay for each step.", at_least=0, at_most=1)
    clip_range: float = option(0.2, "How far from 1 a probability ratio still gains.", above=0)
    value_coef: float = option(0.5, "Weight of the critic's mean squared error.", at_least=0)
    entropy_coef: float = option(0.0, "Weight of the entropy bonus.", at_least=0)
    grad_clip: float | None = option(0.5, "Largest norm of the gradient.", above=0)
    init_log_std: float = option(0.0, "First log standard deviation of continuous actions.")
    normalize_advantages: bool = option(True, "Standardise advantages over the global batch.")
    normalize_observations: bool = option(False, "Standardise observations by all seen so far.")
    normalize_rewards: bool = option(
        False, "Divide rewards by the standard deviation of the discounted returns so far."
    )
    maximize: Literal["reward", "log_reward"] = option(
        "reward", "What the last step pays in a GFlowNet's environment."
    )


@dataclass(frozen=True)
class GymnasiumConfig:
    name: Literal["gymnasium"] = option("gymnasium", "A Gymnasium environment, for PPO.")
    id: str = option("CartPole-v1", "A registered id, or MODULE:ID to import its package first.")
    target: Target | None = optional_section_target(
        "Your own class or function, in place of `id`. Keys not listed here are its arguments."
    )
    kwargs: dict[str, Any] = option({}, "Arguments of the environment.")
    wrappers: tuple[Target, ...] = option(
        (), "Wrappers, innermost first. Each is a `_target_` that takes the environment as `env`."
    )
    max_episode_steps: int | None = option(
        None, "Steps after which an episode is truncated. null: its own time limit.", at_least=1
    )
