"""The keys that go with a user's own reward, in any environment that takes one."""

from dataclasses import dataclass

from launcher.config.options import option


@dataclass(frozen=True)
class RewardOptions:
    """What the environments that take a user's reward have in common."""

    reward_cache: int = option(
        0, "Objects whose reward each rank remembers, when the reward is your own.", at_least=0
    )
    mode_threshold: float | None = option(
        None, "Reward from which an object counts as a mode. null: the environment's own.", above=0
    )
