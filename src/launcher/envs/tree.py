"""torchgfn's perfect binary tree, with a reward that rises and falls along the leaves."""

from typing import Any

import numpy as np
import torch
from gfn.gym import PerfectBinaryTree
from gfn.preprocessors import Preprocessor
from gfn.states import States
from numpy.typing import NDArray

from launcher.config.torchgfn_envs import TreeConfig
from launcher.envs.problem import Finals
from launcher.envs.scored import ScoredProblem


class TreeProblem(ScoredProblem):
    """A state is a node's number, counted level by level. An object is a leaf's, from the left."""

    is_tree = True

    def __init__(self, config: TreeConfig, device: torch.device) -> None:
        env = _Tree(None, config.depth, device)
        super().__init__(env, f"binary tree of depth {config.depth}")
        self.score_by(config.reward, config, mode=None)
        self.max_steps = config.depth + 1
        self._leaves = 2**config.depth

    def preprocessor(self) -> Preprocessor:
        return _Path(self.env.depth)

    def objects(self, finals: Finals) -> NDArray[Any]:
        return np.asarray(finals - (self._leaves - 1))

    def _own_log_rewards(self, finals: Finals) -> NDArray[Any]:
        return 2 * np.sin(6 * np.pi * self.objects(finals)[:, 0] / self._leaves)


class _Tree(PerfectBinaryTree):
    @property
    def n_states(self) -> int:
        return int(self.n_nodes)


class _Path(Preprocessor):
    """A node's number plus one, in binary: a leading 1 and then the turns that lead to it."""

    def __init__(self, depth: int) -> None:
        super().__init__(output_dim=depth + 1)

    def preprocess(self, states: States) -> torch.Tensor:
        places = torch.arange(self.output_dim, device=states.device)
        return ((states.tensor + 1) >> places & 1).to(torch.get_default_dtype()) * 2 - 1
