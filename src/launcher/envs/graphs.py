"""torchgfn's graph environments that add edges between fixed nodes.

Their actions can be numbered, so they are sampled and evaluated as any discrete space is.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gfn.actions import Actions, GraphActions, GraphActionType
from gfn.gym import GraphBuildingOnEdges
from gfn.gym.bayesian_structure import BayesianStructure
from gfn.preprocessors import Preprocessor
from gfn.states import States
from numpy.typing import NDArray

from launcher.config.torchgfn_envs import GraphConfig
from launcher.envs.problem import Finals, Problem
from launcher.envs.scored import ScoredProblem

_TYPE, _EDGE = GraphActions.ACTION_TYPE_KEY, GraphActions.EDGE_INDEX_KEY
_COLUMNS = GraphActions.ACTION_INDICES


class EdgeProblem(Problem):
    """A row is a flattened adjacency matrix. An undirected edge is in it once, from its low end."""

    @cached_property
    def _cells(self) -> NDArray[np.int64]:
        """The cell of the matrix that each action sets."""
        nodes = self.env.n_nodes
        count = self.start(1).forward_masks[_EDGE].shape[-1]
        ends = [
            self.env.Actions.edge_index_action_to_src_dst(e, nodes) for e in torch.arange(count)
        ]
        return np.array([int(source) * nodes + int(target) for source, target in ends])

    @property
    def n_actions(self) -> int:
        return len(self._cells) + 1

    @property
    def n_states(self) -> int:
        if not isinstance(self.env, BayesianStructure):
            return int(2 ** len(self._cells))
        dags = [1]  # Robinson's recurrence, over the number of nodes with no parent
        for n in range(1, self.env.n_nodes + 1):
            terms = (math.comb(n, k) * 2 ** (k * (n - k)) * dags[n - k] for k in range(1, n + 1))
            dags.append(sum((-1) ** k * term for k, term in enumerate(terms)))
        return dags[-1]

    def preprocessor(self) -> Preprocessor:
        return _Adjacency(self)

    def allowed(self, states: States, backward: bool = False) -> torch.Tensor:
        masks = states.backward_masks if backward else states.forward_masks
        edges = masks[_EDGE] & masks[_TYPE][:, GraphActionType.ADD_EDGE, None]
        return edges if backward else torch.cat([edges, masks[_TYPE][:, -1:]], dim=1)

    def actions(self, choices: torch.Tensor) -> Actions:
        choices = choices.to(self.env.device, torch.long)
        actions = self.env.Actions.make_exit_actions((len(choices),), device=choices.device)
        adds = choices < len(self._cells)
        actions.tensor[adds, _COLUMNS[_TYPE]] = GraphActionType.ADD_EDGE
        actions.tensor[adds, _COLUMNS[_EDGE]] = choices[adds]
        return actions

    def choices(self, actions: Actions) -> torch.Tensor:
        return torch.where(actions.is_exit, len(self._cells), actions.edge_index)

    def children(self, rows: Finals, choices: NDArray[np.int32]) -> Finals:
        children = rows.copy()  # the environment's own step would copy a graph object for each
        children[np.arange(len(rows)), self._cells[choices]] = 1
        return children

    def encode(self, states: States) -> Finals:
        nodes = self.env.n_nodes
        matrices = np.zeros((len(states), nodes, nodes), np.int8)
        for matrix, graph in zip(matrices, states.data.flat, strict=True):
            matrix[tuple(graph.edge_index.cpu().numpy())] = 1
        return matrices.reshape(len(states), nodes**2)

    def decode(self, rows: Finals) -> States:
        states = self.start(len(rows))
        for row, graph in zip(rows, states.data.flat, strict=True):
            ends = np.stack(np.divmod(np.flatnonzero(row), self.env.n_nodes))
            graph.edge_index = torch.tensor(ends, device=self.env.device)
            graph.edge_attr = graph.edge_attr.new_zeros(ends.shape[1], 1)
        return states

    def objects(self, finals: Finals) -> NDArray[Any]:
        matrices = self.matrices(finals)
        if not self.env.is_directed:
            matrices = matrices | matrices.swapaxes(1, 2)
        return matrices.reshape(finals.shape)

    def matrices(self, finals: Finals) -> NDArray[np.int64]:
        return finals.astype(np.int64).reshape(-1, self.env.n_nodes, self.env.n_nodes)


class RingProblem(EdgeProblem, ScoredProblem):
    """Each edge too many or too few at a node costs 1 of log-reward, so the modes are rings."""

    stops_anywhere = True

    def __init__(self, config: GraphConfig, device: torch.device) -> None:
        env = GraphBuildingOnEdges(config.n_nodes, None, config.directed, device)
        kind = "directed" if config.directed else "undirected"
        super().__init__(env, f"{kind} graphs on {config.n_nodes} nodes")
        self.score_by(config.reward, config, mode=1.0)
        self.max_steps = self.n_actions

    def _own_log_rewards(self, finals: Finals) -> NDArray[Any]:
        matrices = self.matrices(finals)
        leaving, entering = matrices.sum(axis=2), matrices.sum(axis=1)
        if self.env.is_directed:
            return np.asarray(-(abs(leaving - 1) + abs(entering - 1)).sum(axis=1))
        return np.asarray(-abs(leaving + entering - 2).sum(axis=1))


class _Adjacency(Preprocessor):
    def __init__(self, problem: EdgeProblem) -> None:
        super().__init__(output_dim=problem.env.n_nodes**2)
        self._encode = problem.encode

    def preprocess(self, states: States) -> torch.Tensor:
        rows = torch.from_numpy(self._encode(states))
        return 2 * rows.to(states.device, torch.get_default_dtype()) - 1
