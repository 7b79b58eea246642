"""What PPO asks of an environment, be it Gymnasium's or a GFlowNet's."""

from typing import TYPE_CHECKING, Any, Protocol

from launcher.ppo.model import Shape
from launcher.ppo.policy import Policy
from launcher.ppo.rollout import Draw, Episodes

if TYPE_CHECKING:
    import polars as pl


class World(Protocol):
    """`size` is the micro-batch: the most episodes that may run side by side."""

    env: Any
    description: str
    shape: Shape
    max_steps: int | None
    fingerprint: str
    warnings: tuple[str, ...]
    shard_size: int

    def play(self, policy: Policy, indices: range, draw: Draw, size: int | None) -> Episodes: ...

    def evaluate(self, policy: Policy, size: int | None) -> dict[str, float]: ...

    def snapshot(self, policy: Policy, size: int | None) -> dict[str, Any]: ...

    def frame(self, policy: Policy, indices: range, draw: Draw, size: int | None) -> "pl.DataFrame":
        """Return the rows of a sampling job."""
