"""What the loop and the jobs ask of a learning problem."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from launcher.batching.plan import Share
from launcher.training.parameters import FlatParameters

if TYPE_CHECKING:
    import polars as pl

Totals = NDArray[np.float64]


class Exploration(NamedTuple):
    """An agent's own exploration. None leaves the algorithm's setting."""

    epsilon: float | None = None
    temperature: float | None = None


class Iteration(NamedTuple):
    share: Share
    consumed: int  # trajectories before this iteration
    fraction: float  # of the budget, used before this iteration
    exploration: Exploration = Exploration()


class Batch(Protocol):
    """What a rank collected. The loop reads nothing else from it."""

    @property
    def env_steps(self) -> int: ...


class Task(Protocol):
    """A model and the way to train it.

    `collect`, `statistics` and `accumulate` take a micro-batch size, in trajectories. They are
    called again with a smaller one if a GPU runs out of memory, so they must not talk to other
    ranks, nor change any state but the gradients. `updates` may do both.
    """

    env: Any  # for users of the Python API
    model: torch.nn.Module
    parameters: FlatParameters
    engine: str  # for summary.json
    notes: list[str]  # lines for the banner
    warnings: list[str]
    fingerprint: str  # identifies input that the config only points at, such as a table
    grad_clip: float | None
    adam_eps: float
    # What `accumulate` returns, "train/loss" first. Ranks' values add up to the agent's.
    metric_names: tuple[str, ...]
    # The metric by which `sync.score=reward` ranks agents.
    reward_metric: str
    shard_size: int  # rows of a sampling job's Parquet files, unless the user says otherwise

    def collect(self, iteration: Iteration, micro_batch_size: int | None) -> Batch:
        """Sample this rank's trajectories, and score each once."""

    def updates(self, batch: Any) -> Iterable[Any]:
        """Yield one item for each optimizer step. An agent's trainers must yield as many."""

    def statistics(self, update: Any, micro_batch_size: int | None) -> Totals | None:
        """Return this rank's part of the sums that the loss needs, or None if it needs none."""

    def accumulate(
        self, update: Any, totals: Totals | None, micro_batch_size: int | None
    ) -> Totals:
        """Add this rank's share of the global gradient, and return its share of the metrics."""

    def rehearse(self, size: int, waiting: int = 0) -> None:
        """Take a step on `size` of the longest trajectories, to measure its memory.

        `waiting` more are held meanwhile, in compact form. Only the gradients may change.
        """

    def report(self, thorough: bool) -> dict[str, float]:
        """Return further metrics for a logged row. All trainers call it together."""

    def evaluate(self, micro_batch_size: int | None) -> dict[str, float]:
        """Score the model, on one rank of an agent, without any effect on training."""

    def snapshot(self, micro_batch_size: int | None) -> dict[str, Any]:
        """Return what pictures are drawn from: `distribution`, `rewards` and `best`."""

    def draw(
        self, indices: range, temperature: float, micro_batch_size: int | None
    ) -> "pl.DataFrame":
        """Return the rows of a sampling job that have these indices."""

    def fresh_weights(self, key: int) -> Mapping[str, torch.Tensor]:
        """Return the weights of a new model, for an agent that starts over."""

    def state_dict(self) -> dict[str, Any]:
        """Return what an agent holds beyond weights. All trainers call it together."""

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...
