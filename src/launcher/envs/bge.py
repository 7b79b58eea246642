"""The BGe score: the marginal likelihood of a linear Gaussian network, given its DAG.

The priors are torchgfn's. Its own scorer needs pandas and pgmpy, which it does not install.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_CACHED_FAMILIES = 2**16


class BGe:
    def __init__(self, observations: NDArray[np.float64]) -> None:
        self._count, self._nodes = count, nodes = observations.shape
        mean = observations.mean(axis=0)
        centred = observations - mean
        # The prior: mean 0 with the weight of one observation, and nodes + 2 degrees of freedom.
        self._scatter = (
            np.eye(nodes) / 2 + centred.T @ centred + count / (count + 1) * np.outer(mean, mean)
        )
        self._local = lru_cache(_CACHED_FAMILIES)(self._local_score)

    def __call__(self, adjacency: NDArray[np.int64]) -> float:
        """Score the DAG in which `adjacency[i, j]` says that i is a parent of j."""
        return sum(
            self._local(node, tuple(np.flatnonzero(parents).tolist()))
            for node, parents in enumerate(adjacency.T)
        )

    def good_score(self) -> float:
        """Return the score of a complete DAG, pruned of the edges that it is better without."""
        total = 0.0
        for node in range(self._nodes):
            parents = tuple(range(node))
            for candidate in range(node):
                fewer = tuple(parent for parent in parents if parent != candidate)
                if self._local(node, fewer) > self._local(node, parents):
                    parents = fewer
            total += self._local(node, parents)
        return total

    def _local_score(self, node: int, parents: tuple[int, ...]) -> float:
        count, freedom = self._count, len(parents) + 2
        constant = (
            math.lgamma((count + freedom + 1) / 2)
            - math.lgamma((freedom + 1) / 2)
            - math.log(count + 1) / 2
            - count * math.log(math.pi) / 2
            - (freedom + len(parents) + 1) * math.log(2) / 2
        )
        return (
            constant
            + (count + freedom) * self._log_determinant(parents) / 2
            - (count + freedom + 1) * self._log_determinant((node, *parents)) / 2
        )

    def _log_determinant(self, nodes: tuple[int, ...]) -> float:
        return float(np.linalg.slogdet(self._scatter[np.ix_(nodes, nodes)])[1])
