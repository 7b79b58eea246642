"""torchgfn's Bayesian structure learning: DAGs, in proportion to their posterior."""

import hashlib
from typing import Any

import numpy as np
import torch
from gfn.gym.bayesian_structure import BayesianStructure
from numpy.typing import NDArray

from launcher.config.torchgfn_envs import BayesianConfig
from launcher.envs.bge import BGe
from launcher.envs.graphs import EdgeProblem
from launcher.envs.observations import read_observations
from launcher.envs.problem import Finals
from launcher.envs.scored import ScoredProblem


class BayesianProblem(EdgeProblem, ScoredProblem):
    stops_anywhere = True

    def __init__(self, config: BayesianConfig, device: torch.device) -> None:
        observations = read_observations(config.data) if config.data else _generate(config)
        count, nodes = observations.shape
        source = "" if config.reward else f", given {count:,} observations"
        super().__init__(BayesianStructure(nodes, None, device), f"DAGs on {nodes} nodes{source}")
        self.score_by(config.reward, config, mode=None)
        self.max_steps = nodes * (nodes - 1) // 2 + 1
        if config.data:
            self.fingerprint = hashlib.sha256(observations.tobytes()).hexdigest()
        self._score = BGe(observations)
        # Raw scores run to thousands. Measured from a good DAG's, their exponentials stay finite.
        self._baseline = self._score.good_score()

    def _own_log_rewards(self, finals: Finals) -> NDArray[Any]:
        return np.array([self._score(dag) - self._baseline for dag in self.matrices(finals)])


def _generate(config: BayesianConfig) -> NDArray[np.float64]:
    """Observe a random linear Gaussian network with about one edge for each node."""
    random, nodes = np.random.default_rng(config.data_seed), config.n_nodes
    edges = np.triu(random.random((nodes, nodes)) < 2 / (nodes - 1), k=1)
    weights = edges * random.normal(size=(nodes, nodes))
    noise = random.normal(size=(config.n_observations, nodes))
    return np.asarray(
        (noise @ np.linalg.inv(np.eye(nodes) - weights))[:, random.permutation(nodes)]
    )
