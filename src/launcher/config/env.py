"""The `env` section, for the environments that this package defines."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from launcher.config.options import Target, option, section_target
from launcher.config.rewards import RewardOptions
from launcher.config.torchgfn_envs import TorchGFNConfig

GridReward = Literal[
    "original",
    "cosine",
    "sparse",
    "deceptive",
    "bitwise_xor",
    "multiplicative_coprime",
    "conditional_multiscale",
]


@dataclass(frozen=True)
class HyperGridConfig(RewardOptions):
    name: Literal["hypergrid"] = option("hypergrid", "Walk up a grid, and stop anywhere.")
    ndim: int = option(2, "Dimensions of the grid.", at_least=1)
    height: int = option(8, "Cells along each dimension.", at_least=2)
    reward: GridReward | Target = option(
        "original", "One of torchgfn's rewards, or your function from points to log-rewards."
    )
    R0: float = option(0.1, "Reward everywhere.", at_least=0)
    R1: float = option(0.5, "Reward added in the corners.", at_least=0)
    R2: float = option(2.0, "Reward added at the modes.", at_least=0)
    reward_args: dict[str, Any] = option({}, "Further arguments of torchgfn's reward.")


@dataclass(frozen=True)
class SequenceConfig(RewardOptions):
    name: Literal["sequence"] = option("sequence", "Build a string from left to right.")
    table: Path | None = option(None, "Table of scores. null: a small generated one.")
    sequence_column: str = option("sequence", "Header of the columns that hold sequences.")
    score_column: str = option("score", "Header of the column that holds scores.")
    reward_exponent: float = option(3.0, "Power to which the scaled score is raised.", above=0)
    min_reward: float = option(
        0.001,
        "Floor of the reward, and the reward of a sequence with no score.",
        above=0,
        at_most=1,
    )
    reward: Target | None = option(None, "Your function from strings to log-rewards.")
    alphabet: str | None = option(None, "The letters, when `reward` stands in for a table.")
    lengths: tuple[int, ...] | None = option(
        None, "Lengths at which a string may stop, when `reward` stands in for a table.", at_least=1
    )


@dataclass(frozen=True)
class CustomEnvConfig:
    name: Literal["custom"] = option("custom", "Your own `gfn.Env`.")
    target: Target = section_target("Its class. Keys not listed here are its arguments.")


ProblemConfig = HyperGridConfig | SequenceConfig | TorchGFNConfig | CustomEnvConfig
