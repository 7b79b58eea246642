"""The `env` section for the rest of torchgfn's environments."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from launcher.config.options import Target, option
from launcher.config.rewards import RewardOptions
from launcher.errors import ConfigError


@dataclass(frozen=True)
class ConditionalGridConfig:
    name: Literal["conditional_hypergrid"] = option(
        "conditional_hypergrid", "A grid whose reward goes from flat to peaked with a condition."
    )
    ndim: int = option(2, "Dimensions of the grid.", at_least=1)
    height: int = option(8, "Cells along each dimension.", at_least=2)
    R0: float = option(0.1, "Reward everywhere, at condition 1.", above=0)
    R1: float = option(0.5, "Reward added in the corners.", at_least=0)
    R2: float = option(2.0, "Reward added at the modes.", at_least=0)


@dataclass(frozen=True)
class IsingConfig(RewardOptions):
    name: Literal["ising"] = option("ising", "Set the spins of a square lattice, in any order.")
    side: int = option(3, "Spins along each side. The edges wrap around.", at_least=2, at_most=64)
    coupling: float = option(0.3, "Log-reward of each pair of neighbours that agree.")
    reward: Target | None = option(None, "Your function from rows of spins to log-rewards.")


@dataclass(frozen=True)
class BitSequenceConfig(RewardOptions):
    name: Literal["bit_sequence"] = option("bit_sequence", "Build a string of bits, word by word.")
    autoregressive: bool = option(True, "Write the words from left to right, or in any order.")
    length: int = option(16, "Bits in a string.", at_least=1)
    word_size: int = option(4, "Bits that one action writes.", at_least=1, at_most=12)
    n_modes: int = option(4, "Strings with the highest reward.", at_least=1)
    mode_seed: int = option(0, "Chooses the modes.", at_least=0)
    temperature: float = option(
        0.5, "Divides the Hamming distance to the nearest mode, in the log-reward.", above=0
    )
    reward: Target | None = option(None, "Your function from strings of bits to log-rewards.")

    def __post_init__(self) -> None:
        if self.length % self.word_size:
            raise ConfigError(
                f"env.word_size: {self.word_size} does not divide env.length, which is "
                f"{self.length}. Change one of them."
            )
        if self.reward:
            return
        blocks, spare = divmod(self.length, 8)
        if spare:
            raise ConfigError(
                f"env.length: the modes are made of blocks of 8 bits, so {self.length} is "
                "impossible. Use a multiple of 8, or give your own env.reward."
            )
        if self.n_modes > 5**blocks:
            raise ConfigError(
                f"env.n_modes: {self.length} bits allow {5**blocks} modes, not {self.n_modes}. "
                "Ask for fewer, or raise env.length."
            )


@dataclass(frozen=True)
class SetConfig(RewardOptions):
    name: Literal["set_addition"] = option("set_addition", "Add items to a set.")
    n_items: int = option(12, "Items to choose from.", at_least=1)
    max_items: int = option(6, "Most items in a set.", at_least=1)
    fixed_length: bool = option(False, "Whether every set must hold exactly `max_items`.")
    reward: Target | None = option(None, "Your function from rows of 0 and 1 to log-rewards.")

    def __post_init__(self) -> None:
        if self.max_items > self.n_items:
            raise ConfigError(
                f"env.max_items: a set cannot hold {self.max_items} of {self.n_items} items. "
                "Lower it, or raise env.n_items."
            )


@dataclass(frozen=True)
class TreeConfig(RewardOptions):
    name: Literal["binary_tree"] = option("binary_tree", "Descend a perfect binary tree to a leaf.")
    depth: int = option(6, "Choices between the root and a leaf.", at_least=1, at_most=16)
    reward: Target | None = option(None, "Your function from leaf numbers to log-rewards.")


@dataclass(frozen=True)
class BoxConfig:
    name: Literal["box"] = option("box", "Step through the unit square, and stop anywhere.")
    delta: float = option(
        0.1, "Shortest step along each axis, after the first.", at_least=0.001, at_most=0.9
    )
    R0: float = option(0.1, "Reward everywhere.", above=0)
    R1: float = option(0.5, "Reward added in the corners.", at_least=0)
    R2: float = option(2.0, "Reward added at the modes.", at_least=0)


@dataclass(frozen=True)
class LineConfig:
    name: Literal["line"] = option("line", "Take steps along a line, from 0.")
    means: tuple[float, ...] = option((-2.0, 2.0), "Centres of the Gaussians that the reward sums.")
    deviations: tuple[float, ...] = option((0.5, 0.5), "Their standard deviations.", above=0)
    n_steps: int = option(5, "Steps in every trajectory.", at_least=1)

    def __post_init__(self) -> None:
        if not self.means or len(self.means) != len(self.deviations):
            raise ConfigError(
                f"env.deviations: there are {len(self.deviations)}, for {len(self.means)} in "
                "env.means. Give at least one mean, and a deviation for each."
            )


@dataclass(frozen=True)
class GraphConfig(RewardOptions):
    name: Literal["graph"] = option("graph", "Add edges between fixed nodes, and stop anywhere.")
    n_nodes: int = option(4, "Nodes of the graph.", at_least=2)
    directed: bool = option(False, "Whether edges have a direction.")
    reward: Target | None = option(
        None, "Your function from flattened adjacency matrices to log-rewards."
    )


@dataclass(frozen=True)
class BayesianConfig(RewardOptions):
    name: Literal["bayesian_structure"] = option(
        "bayesian_structure", "Sample the posterior over the DAGs behind some observations."
    )
    data: Path | None = option(
        None, "CSV file with a header, and a column for each variable. null: generated data."
    )
    n_nodes: int = option(4, "Variables, unless `data` gives them.", at_least=2)
    n_observations: int = option(100, "Rows of generated data.", at_least=1)
    data_seed: int = option(0, "Chooses the network that generates the data.", at_least=0)
    reward: Target | None = option(
        None, "Your function from flattened adjacency matrices to log-rewards."
    )

    def __post_init__(self) -> None:
        if self.data and self.reward:
            raise ConfigError("env.reward and env.data both give the reward. Set one of them.")


TorchGFNConfig = (
    ConditionalGridConfig
    | IsingConfig
    | BitSequenceConfig
    | SetConfig
    | TreeConfig
    | BoxConfig
    | LineConfig
    | GraphConfig
    | BayesianConfig
)
