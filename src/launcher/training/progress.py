"""Progress, counted in work done. Rates and exploration follow it, never the iteration number."""

import math
from dataclasses import dataclass

from launcher.config.gflownet import Decay
from launcher.config.schema import ScheduleConfig


@dataclass
class Progress:
    iteration: int = 0
    trajectories: int = 0
    env_steps: int = 0
    elapsed: float = 0.0  # seconds of training, over all launches

    def fraction(self, schedule: ScheduleConfig) -> float:
        """Return how much is used of whichever budget is further along. At 1, the run is done."""
        return max(
            self.trajectories / schedule.n_trajectories if schedule.n_trajectories else 0.0,
            self.env_steps / schedule.n_env_steps if schedule.n_env_steps else 0.0,
        )


def decayed(decay: Decay, fraction: float) -> float:
    """Return a factor that falls from 1 to 0 as `fraction` rises from 0 to 1."""
    if decay == "linear":
        return 1 - fraction
    return (1 + math.cos(math.pi * fraction)) / 2 if decay == "cosine" else 1.0
