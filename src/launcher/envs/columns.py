"""Sampled objects as the rows of a sampling job's Parquet files."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from launcher.envs.problem import Problem
from launcher.trajectories import PackedTrajectories


def sample_frame(
    problem: Problem, batch: PackedTrajectories, log_pf: NDArray[np.float64]
) -> pl.DataFrame:
    columns = {
        "index": batch.indices,
        "object": _column(problem.objects(batch.finals)),
        "log_reward": batch.log_rewards,
        "log_pf": log_pf,
    }
    if batch.conditions.shape[1]:
        columns["condition"] = _column(batch.conditions)
    return pl.DataFrame(columns)


def _column(values: NDArray[np.generic]) -> pl.Series:
    return pl.Series(values.tolist()) if values.ndim == 1 else pl.Series(values).arr.to_list()
