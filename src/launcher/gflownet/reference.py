"""The `torchgfn` engine: torchgfn's own steps and losses. It is the reference for the others."""

from collections.abc import Callable

import numpy as np
import torch
from gfn.actions import Actions
from gfn.containers import Trajectories
from gfn.gflownet import GFlowNet
from gfn.gflownet.base import TrajectoryBasedGFlowNet
from gfn.states import States
from gfn.utils.prob_calculations import get_trajectory_pfs_and_pbs
from numpy.typing import NDArray

from launcher import rng
from launcher.envs.problem import Problem
from launcher.gflownet.engine import Draw
from launcher.gflownet.models import forward_policy
from launcher.gflownet.objective import Count, Objective
from launcher.gflownet.sampling import behaviour, inverse_cdf
from launcher.training.task import Totals
from launcher.trajectories import PackedTrajectories, compact_dtype

# From a time step, the rows still running and their states, to the actions that they take.
Chooser = Callable[[int, torch.Tensor, States], torch.Tensor]


class ReferenceEngine:
    sampling_piece = 4096

    def __init__(self, model: GFlowNet, problem: Problem, objective: Objective) -> None:
        self._model, self._problem, self._objective = model, problem, objective
        self._env = problem.env
        self._given = problem  # with the conditions of the trajectories in hand, if it takes any
        self._pf = forward_policy(model)
        self._kept: tuple[PackedTrajectories, Trajectories] | None = None

    @torch.no_grad()
    def sample(self, indices: range, draw: Draw) -> tuple[PackedTrajectories, NDArray[np.float64]]:
        self.release()
        numbers = np.arange(indices.start, indices.stop)
        problem = self._problem
        conditions = problem.draw_conditions(draw.key, numbers)
        self._given = problem.given(conditions)
        trajectories, log_pf = self._roll_out(numbers, draw)
        taken = ~trajectories.actions.is_dummy.T
        actions = problem.choices(trajectories.actions).transpose(0, 1)[taken].cpu().numpy()
        finals = problem.encode(trajectories.terminating_states)
        batch = PackedTrajectories(
            indices=numbers,
            lengths=trajectories.terminating_idx.cpu().numpy(),
            actions=actions.astype(compact_dtype(problem.n_actions))
            if problem.n_actions
            else actions,
            finals=finals,
            conditions=conditions,
            log_rewards=self._given.log_rewards(finals),
        )
        self._kept = batch, trajectories
        return batch, log_pf.cpu().numpy()

    @torch.no_grad()
    def scores(self, batch: PackedTrajectories) -> NDArray[np.float64]:
        log_pf, log_pb = get_trajectory_pfs_and_pbs(self._pf, self._model.pb, self.unpack(batch))
        return np.asarray((log_pf - log_pb).sum(0).double().cpu().numpy() - batch.log_rewards)

    def backward(self, batch: PackedTrajectories, totals: Totals) -> float:
        share = self._share_of_loss(
            self.unpack(batch), self._objective.count(batch.lengths), totals
        )
        self.release()
        if share.requires_grad:
            share.backward()
        return share.item()

    def release(self) -> None:
        self._kept = None

    def unpack(self, batch: PackedTrajectories) -> Trajectories:
        """Return torchgfn's container, with the stored rewards in place of new ones."""
        if self._kept and self._kept[0] is batch:
            trajectories = self._kept[1]
        else:
            self.release()
            self._given = self._problem.given(batch.conditions)
            shape = (batch.size, batch.lengths.max(), *batch.actions.shape[1:])
            actions = np.full(shape, -1, np.result_type(batch.actions, np.int64))
            actions[np.arange(actions.shape[1]) < batch.lengths[:, None]] = batch.actions
            trajectories = self._retrace(
                torch.from_numpy(actions.swapaxes(0, 1)).to(self._env.device)
            )
        log_rewards = torch.tensor(batch.log_rewards, dtype=torch.get_default_dtype())
        trajectories._log_rewards = log_rewards.to(self._env.device)
        return trajectories

    def _share_of_loss(
        self, trajectories: Trajectories, own: Totals, totals: Totals
    ) -> torch.Tensor:
        model, env, objective = self._model, self._env, self._objective
        # A count is zero only if every trajectory exits at once, and then its term is zero too.
        fractions = (own / np.maximum(totals, 1)).tolist()
        if objective.name == "log_variance":
            # The gradient through the mean sums to zero over the batch, so the mean is a constant.
            mean = float(totals[Count.SCORE_SUM] / totals[Count.TRAJECTORIES])
            scores = TrajectoryBasedGFlowNet.get_scores(model, trajectories)
            return (scores - mean).square().mean() * fractions[Count.TRAJECTORIES]
        if objective.weighting == "geometric":
            by_length = zip(*model.get_scores(trajectories, env=env), strict=True)
            sums = torch.stack([scores[~padding].square().sum() for scores, padding in by_length])
            return sums @ torch.from_numpy(objective.geometric_weights(totals)[: len(sums)]).to(
                sums
            )
        samples = model.to_training_samples(trajectories)
        if objective.name == "fm":
            flows = model.flow_matching_loss(env, samples.intermediary_states)
            rewards = model.reward_matching_loss(
                env, samples.terminating_states, samples.terminating_log_rewards
            )
            return (
                flows * fractions[Count.NON_EXIT_TRANSITIONS]
                + model.alpha * rewards * fractions[Count.TRAJECTORIES]
            )
        return model.loss(env, samples) * fractions[objective.mean_over]

    def _roll_out(
        self, numbers: NDArray[np.int64], draw: Draw
    ) -> tuple[Trajectories, torch.Tensor]:
        log_pf = torch.zeros(len(numbers), dtype=torch.float64, device=self._env.device)

        def choose(step: int, rows: torch.Tensor, states: States) -> torch.Tensor:
            allowed = self._problem.allowed(states)
            probabilities = behaviour(
                self._pf(states), allowed, draw.epsilon, draw.temperature, draw.longest
            )
            draws = torch.from_numpy(rng.uniform(draw.key, numbers, step)).to(rows.device)
            actions = inverse_cdf(probabilities, draws[rows])
            log_pf[rows] += probabilities.gather(1, actions[:, None])[:, 0].log()
            return actions

        return self._walk(len(numbers), choose), log_pf

    def _retrace(self, actions: torch.Tensor) -> Trajectories:
        """Rebuild the states behind padded actions [steps, n], each a vector if continuous."""
        return self._walk(actions.shape[1], lambda step, rows, states: actions[step, rows])

    def _walk(self, count: int, choose: Chooser) -> Trajectories:
        env = self._env
        states = [self._given.start(count)]
        actions: list[Actions] = []
        rows = torch.arange(count, device=env.device)
        lengths = torch.zeros_like(rows)
        while len(rows):
            taken = env.actions_from_batch_shape((count,))
            taken[rows] = self._problem.actions(choose(len(actions), rows, states[-1][rows]))
            actions.append(taken)
            states.append(env._step(states[-1], taken))
            lengths[rows] += 1
            rows = rows[~taken.is_exit[rows]]
        return Trajectories(env, env.States.stack(states), env.Actions.stack(actions), lengths)
