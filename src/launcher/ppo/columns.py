"""Episodes as the rows of a sampling job's Parquet files."""

import numpy as np
import polars as pl

from launcher.ppo.rollout import Draw, Episodes


def episode_frame(episodes: Episodes, indices: range, draw: Draw) -> pl.DataFrame:
    steps = pl.DataFrame(
        {
            "index": np.repeat(indices, episodes.lengths),
            "observations": pl.Series(episodes.observations),
            "actions": pl.Series(episodes.actions),
            "rewards": episodes.rewards,
            "log_probs": episodes.log_probs,
        }
    )
    whole = {
        "index": np.asarray(indices),
        "return": episodes.returns,
        "length": episodes.lengths,
        "terminated": episodes.terminated,
        "truncated": ~episodes.terminated,
        "reset_seed": draw.reset_seeds(indices),
        "last_observation": pl.Series(episodes.last_observations),
    }
    lists = steps.group_by("index", maintain_order=True).agg(pl.all()).drop("index")
    return pl.DataFrame(whole).hstack(lists)
