"""What a sampling job found, computed shard by shard so that memory stays flat."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from launcher.tracking.spreadsheet import write_csv

EXACT_DISTINCT = 250_000  # beyond this, the count is an estimate with a standard error of 0.2%


class DistinctCounter:
    """Keeps the smallest hashes seen. How small they have become tells how many there were."""

    def __init__(self, capacity: int = EXACT_DISTINCT) -> None:
        self._capacity = capacity
        self._hashes = np.empty(0, np.uint64)

    def add(self, objects: pl.Series) -> None:
        hashes = objects.hash(seed=0).to_numpy()
        if not self.exact:
            hashes = hashes[hashes < self._hashes[-1]]
        self._hashes = np.union1d(self._hashes, hashes)[: self._capacity + 1]

    @property
    def exact(self) -> bool:
        return len(self._hashes) <= self._capacity

    def count(self) -> int:
        if self.exact:
            return len(self._hashes)
        return round(self._capacity * 2.0**64 / float(self._hashes[-1]))


def summarise(shards: Sequence[Path], top_k: int, top_path: Path) -> dict[str, float]:
    """Return the job's metrics, and write its best distinct objects to `top_path`."""
    if "object" not in pl.read_parquet_schema(shards[0]):
        returns = pl.scan_parquet(list(shards), glob=False).select(pl.col("return").mean())
        return {"sample/mean_return": returns.collect().item()}

    distinct, total, count = DistinctCounter(), 0.0, 0
    best: list[pl.DataFrame] = []
    for path in shards:
        shard = pl.read_parquet(path, columns=["index", "object", "log_reward"], glob=False)
        total += float(shard["log_reward"].exp().sum())
        count += len(shard)
        distinct.add(shard["object"])
        if best and len(best[0]) == top_k:  # a later row must beat the last place to enter
            shard = shard.filter(
                pl.col("log_reward") > (best[0]["log_reward"].min() if top_k else np.inf)
            )
        ranked = pl.concat([*best, shard]).sort(["log_reward", "index"], descending=[True, False])
        best = [ranked.unique("object", keep="first", maintain_order=True).head(top_k)]

    metrics = {
        "sample/mean_reward": total / count,
        "sample/distinct" if distinct.exact else "sample/distinct_estimate": distinct.count(),
    }
    if not top_k:
        return metrics
    top = best[0].with_columns(reward=pl.col("log_reward").exp())
    rows = top.select("object", "reward", "log_reward", "index").rows()
    write_csv(
        top_path,
        ["rank", "object", "reward", "log_reward", "index"],
        [(rank, str(item), *rest) for rank, (item, *rest) in enumerate(rows, start=1)],
    )
    return metrics | {
        "sample/top_k_reward": float(top["reward"].to_numpy().mean()),
        "sample/top_k_diversity": mean_distance(top["object"].to_list()),
    }


def mean_distance(objects: Sequence[str] | Sequence[Sequence[float]]) -> float:
    """Return the mean distance over all pairs: Hamming between strings, L1 between vectors."""
    count = len(objects)
    if count < 2:
        return 0.0
    if isinstance(objects[0], str):
        # A shorter string differs at each position that it lacks.
        letters = np.array(objects).view(np.uint32).reshape(count, -1)
        alike = sum((np.unique(c, return_counts=True)[1] ** 2).sum() for c in letters.T)
        return float((letters.shape[1] * count**2 - alike) / (count * (count - 1)))
    # In a sorted column, the i-th value is above i others and below the rest.
    signs = 2 * np.arange(count) - (count - 1)
    return float((signs @ np.sort(np.array(objects), axis=0)).sum() * 2 / (count * (count - 1)))
