"""The tensor path of the fast engine: any policy module, on any device.

Every step of its rollout has the same shapes and never reads a value back, so on a GPU the whole
rollout is captured once as a CUDA graph. The losses are torchgfn's own.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from gfn.containers import Trajectories
from gfn.gflownet import GFlowNet
from numpy.typing import NDArray

from launcher import rng
from launcher.envs.lattice import Lattice, Move
from launcher.envs.problem import Problem
from launcher.gflownet.engine import Draw
from launcher.gflownet.objective import Objective
from launcher.gflownet.reference import ReferenceEngine
from launcher.gflownet.sampling import behaviour, inverse_cdf

_MOST_GRAPHS = 4  # each holds its own memory: enough for a micro-batch, its rest and evaluation


class TensorLattice:
    """A lattice's rules for a batch of states [n, n_slots] that have all made `step` moves."""

    def __init__(self, lattice: Lattice, device: torch.device) -> None:
        self._lattice = lattice
        self._slots = torch.tensor(lattice.slots, dtype=torch.long, device=device)
        self._values = torch.tensor(lattice.values, dtype=torch.long, device=device)

    def allowed(self, slots: torch.Tensor, step: int) -> torch.Tensor:
        lattice = self._lattice
        allowed = slots.new_full((len(slots), lattice.n_actions), 1, dtype=torch.bool)
        if lattice.move == Move.INCREMENT:
            allowed[:, :-1] = slots < lattice.n_values - 1
        elif lattice.move == Move.ASSIGN:
            allowed[:, :-1] = slots[:, self._slots] == 0
        if step == lattice.max_steps - 1:
            allowed[:, :-1].fill_(False)
        allowed[:, -1].fill_(lattice.can_stop[step])
        return allowed

    def moved(self, slots: torch.Tensor, actions: torch.Tensor, step: int) -> torch.Tensor:
        """A row that exits, or whose action is -1 because it has, stays as it is."""
        lattice = self._lattice
        moves = actions.clamp(0, lattice.n_actions - 2)
        if lattice.move == Move.INCREMENT:
            where, added = moves, torch.ones_like(moves)
        elif lattice.move == Move.APPEND:
            where, added = torch.full_like(moves, min(step, lattice.n_slots - 1)), moves + 1
        else:
            where, added = self._slots[moves], self._values[moves]
        return slots.scatter_add(1, where[:, None], (added * (moves == actions))[:, None])


class Rollout(NamedTuple):
    slots: torch.Tensor  # [steps, n, n_slots]
    actions: torch.Tensor  # [steps, n], -1 after the exit
    log_pf: torch.Tensor  # [n]


class TensorEngine(ReferenceEngine):
    def __init__(self, model: GFlowNet, problem: Problem, objective: Objective) -> None:
        super().__init__(model, problem, objective)
        assert problem.lattice is not None
        self._lattice, self._device = problem.lattice, problem.env.device
        self._rules = TensorLattice(problem.lattice, self._device)
        self._graphs: dict[tuple[int, bool], Callable[..., Rollout]] = {}

    def static_rollout(
        self, draws: torch.Tensor, settings: torch.Tensor, longest: bool, stop_early: bool = False
    ) -> Rollout:
        """Roll out from `draws` [max_steps, n], with `settings` holding epsilon and temperature."""
        lattice, count = self._lattice, draws.shape[1]
        slots = draws.new_zeros((count, lattice.n_slots), dtype=torch.long)
        running = torch.ones_like(draws[0], dtype=torch.bool)
        log_pf = torch.zeros_like(draws[0])
        visited, taken = [], []
        for step in range(lattice.max_steps):
            logits = self._pf(self._env.States(slots - lattice.offset))
            allowed = self._rules.allowed(slots, step)
            probabilities = behaviour(logits, allowed, settings[0], settings[1], longest)
            actions = inverse_cdf(probabilities, draws[step])
            chosen = probabilities.gather(1, actions[:, None])[:, 0]
            log_pf = log_pf + torch.where(running, chosen.log(), 0.0)
            visited.append(slots)
            taken.append(torch.where(running, actions, -1))
            running = running & (actions != lattice.n_actions - 1)
            slots = self._rules.moved(slots, taken[-1], step)
            if stop_early and not running.any():
                break
        return Rollout(torch.stack(visited), torch.stack(taken), log_pf)

    def _roll_out(
        self, numbers: NDArray[np.int64], draw: Draw
    ) -> tuple[Trajectories, torch.Tensor]:
        steps = np.arange(self._lattice.max_steps)[:, None]
        draws = torch.from_numpy(rng.uniform(draw.key, numbers, steps))
        settings = torch.tensor([draw.epsilon, draw.temperature], dtype=torch.float64)
        if self._device.type != "cuda":
            # With no device to wait for, looking at the values costs nothing.
            rollout = self.static_rollout(draws, settings, draw.longest, stop_early=True)
        else:
            rollout = self._graph(draws, settings, draw.longest)(draws, settings)
        return self._as_trajectories(rollout.slots, rollout.actions), rollout.log_pf.clone()

    def _retrace(self, actions: torch.Tensor) -> Trajectories:
        visited = [actions.new_zeros((actions.shape[1], self._lattice.n_slots))]
        for step, taken in enumerate(actions[:-1]):
            visited.append(self._rules.moved(visited[-1], taken, step))
        return self._as_trajectories(torch.stack(visited), actions)

    def _as_trajectories(self, slots: torch.Tensor, actions: torch.Tensor) -> Trajectories:
        env = self._env
        lengths = (actions >= 0).sum(dim=0)
        longest = int(lengths.max())
        live = actions[:longest, :, None] >= 0
        states = torch.where(live, slots[:longest].to(env.sf.dtype) - self._lattice.offset, env.sf)
        states = torch.cat([states, env.sf.expand_as(states[:1])])
        taken = torch.where(live, actions[:longest, :, None], env.dummy_action)
        return Trajectories(env, env.States(states), env.actions_from_tensor(taken), lengths)

    def _graph(
        self, draws: torch.Tensor, settings: torch.Tensor, longest: bool
    ) -> Callable[..., Rollout]:
        """Return a function that replays the rollout on new inputs. Its result is overwritten."""
        shape = (draws.shape[1], longest)
        if shape not in self._graphs:
            # The memory finder's trials are never repeated, so none may hold on to its memory.
            stale = [key for key in self._graphs if key[1]] or list(self._graphs)[:-_MOST_GRAPHS]
            for key in stale:
                del self._graphs[key]
            inputs = draws.to(self._device), settings.to(self._device)
            self._graphs[shape] = _captured(lambda: self.static_rollout(*inputs, longest), inputs)
        return self._graphs[shape]


def _captured(
    function: Callable[[], Rollout], inputs: tuple[torch.Tensor, ...]
) -> Callable[..., Rollout]:
    # cuBLAS sets itself up on its first call, which must not fall inside the capture.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        function()
    torch.cuda.current_stream().wait_stream(side)

    graph, result = torch.cuda.CUDAGraph(), None
    try:
        # NCCL's watchdog makes CUDA calls from a thread of its own.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            result = function()
    except torch.OutOfMemoryError:
        raise
    except RuntimeError:  # a user's module reads a value back, and must run step by step
        result = None

    def replay(*values: torch.Tensor) -> Rollout:
        for target, value in zip(inputs, values, strict=True):
            target.copy_(value)
        if result is None:
            return function()
        graph.replay()
        return result

    return replay
