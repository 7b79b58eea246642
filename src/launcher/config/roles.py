"""The `sync` and `replay` sections: what ranks share, and which of them only serve buffers."""

from dataclasses import dataclass
from typing import Literal

from launcher.config.options import option


@dataclass(frozen=True)
class SyncConfig:
    name: Literal["gradients", "average", "selective", "independent"] = option(
        "gradients", "What the trainers share."
    )
    every: int = option(100, "Iterations between averages or replacements.", at_least=1)
    num_agent_groups: int | None = option(
        None, "Models trained. null: 1 under `gradients`, else one for each trainer.", at_least=1
    )
    epsilon_range: tuple[float, ...] | None = option(
        None, "[low, high]: each agent draws its own epsilon from it.", at_least=0, at_most=1
    )
    temperature_range: tuple[float, ...] | None = option(
        None, "[low, high]: each agent draws its own temperature from it.", above=0
    )
    score: Literal["loss", "reward", "novelty"] = option(
        "loss", "What ranks the agents: minus the loss, the mean reward, or modes new to a buffer."
    )
    smoothing: float = option(
        0.9, "Share of an agent's score that one iteration leaves standing.", at_least=0, at_most=1
    )
    share: float = option(
        0.25, "`selective`: share of the agents replaced, rounded up.", at_least=0, at_most=1
    )
    weighting: Literal["uniform", "rank", "softmax", "best"] = option(
        "uniform", "`selective`: how the scores of the remaining agents weight their average."
    )
    momentum: float = option(
        0.0, "`selective`: share of its own weights that an agent keeps.", at_least=0, at_most=1
    )
    reset_optimizer: bool = option(True, "`selective`: a replaced agent restarts Adam.")
    restart: bool = option(False, "`selective`: a replaced agent takes fresh weights instead.")
    redraw: bool = option(False, "`selective`: a replaced agent draws its exploration again.")
    threshold: float | None = option(
        None, "`selective`: an agent whose score falls below this is replaced at once."
    )
    warmup: int = option(100, "Iterations before `threshold` applies.", at_least=0)
    cooldown: int = option(
        100, "Iterations after a replacement before `threshold` applies again.", at_least=0
    )


@dataclass(frozen=True)
class ReplayConfig:
    name: Literal["none", "fifo", "prioritized", "diverse"] = option(
        "none", "What a full buffer keeps: the newest, the best, or the best that lie apart."
    )
    capacity: int = option(10_000, "Trajectories held, over all buffers together.", at_least=1)
    num_remote_buffers: int = option(
        0, "Ranks that serve a buffer and do not train. 0: each trainer has its own.", at_least=0
    )
    share: float = option(
        0.5, "Replayed share of a batch. It comes on top of `batch_size`.", at_least=0, at_most=0.99
    )
    warmup: int = option(0, "Trajectories sampled before replay begins.", at_least=0)
    draw: Literal["uniform", "reward"] = option("uniform", "Draw evenly, or by reward.")
    distance: Literal["l1", "l2", "hamming"] = option("l1", "`diverse`: between final states.")
    min_distance: float = option(1.0, "`diverse`: entries lie at least this far apart.", above=0)
