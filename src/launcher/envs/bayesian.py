"""torchgfn's Bayesian structure learning: DAGs, in proportion to their posterior."""

import csv
import hashlib
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gfn.gym.bayesian_structure import BayesianStructure
from numpy.typing import NDArray

from launcher.config.torchgfn_envs import BayesianConfig
from launcher.config.yaml_file import read_text
from launcher.envs.bge import BGe
from launcher.envs.graphs import EdgeProblem
from launcher.envs.problem import Finals
from launcher.envs.scored import ScoredProblem
from launcher.errors import ConfigError


class BayesianProblem(EdgeProblem, ScoredProblem):
    stops_anywhere = True

    def __init__(self, config: BayesianConfig, device: torch.device) -> None:
        observations = _read(config.data) if config.data else _generate(config)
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


def _read(path: Path) -> NDArray[np.float64]:
    if not path.is_file():
        raise ConfigError(f"env.data: there is no file {path}. Name a CSV file.")
    reader = csv.reader(read_text(path).splitlines())
    lines = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    if len(lines) < 2 or len(lines[0][1]) < 2 or _numbers(lines[0][1]):
        raise ConfigError(
            f"env.data: {path} must name two or more variables in its first line, with commas "
            "between them, and hold an observation in each line below."
        )
    width, rows = len(lines[0][1]), []
    for number, cells in lines[1:]:
        rows.append(_numbers(cells))
        if len(rows[-1]) != width:
            raise ConfigError(
                f"env.data: line {number} of {path} is {','.join(cells)!r}, which is not "
                f"{width} finite numbers. Complete the line, or remove it."
            )
    return np.array(rows)


def _numbers(cells: list[str]) -> list[float]:
    """Return the cells as numbers, or nothing unless all of them are finite ones."""
    try:
        numbers = [float(cell) for cell in cells]
    except ValueError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []
