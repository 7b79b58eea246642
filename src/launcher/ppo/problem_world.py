"""PPO in a GFlowNet's environment: an episode builds one object, and its exit pays the reward."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gfn.preprocessors import Preprocessor
from gfn.states import States
from numpy.typing import NDArray
from torch import nn

from launcher import rng
from launcher.batching.plan import pieces
from launcher.config.ppo import PPOConfig
from launcher.config.schema import Config
from launcher.envs.exact import CHUNK, StateGraph
from launcher.envs.problem import Problem
from launcher.envs.snapshot import describe_policy, sampled_metrics
from launcher.errors import ConfigError, LauncherError
from launcher.ppo.distributions import Floats, log_softmax
from launcher.ppo.model import Shape
from launcher.ppo.policy import Policy
from launcher.ppo.rollout import Draw, Episodes, Seen, roll_out
from launcher.trajectories import PackedTrajectories

if TYPE_CHECKING:
    import polars as pl

_LARGEST_LOG_REWARD = 40.0  # the square of a larger reward overflows float32


def require_discrete(problem: Problem) -> None:
    if not problem.n_actions or problem.env.is_conditional:
        raise ConfigError(
            f"env: PPO takes a torchgfn environment only if it is discrete and unconditional, "
            f"which this one ({problem.description}) is not. Use algorithm=tb, or another env."
        )


class ProblemWorld:
    shard_size = 65_536

    def __init__(
        self,
        config: Config,
        ppo: PPOConfig,
        problem: Problem,
        preprocessor: Preprocessor,
        network: Callable[[int], nn.Module],
    ) -> None:
        self._config, self._ppo, self._problem = config, ppo, problem
        self._preprocessor = preprocessor
        self.env, self.description = problem.env, problem.description
        self.max_steps = problem.max_steps
        self.fingerprint, self.warnings = problem.fingerprint, problem.warnings
        self.shape = Shape(preprocessor.output_dim, problem.n_actions, True, network)

    def reset(self, seeds: Sequence[int]) -> Seen:
        states = self._problem.start(len(seeds))
        self._rows = self._problem.encode(states).copy()
        return self._see(states)

    def step(
        self, rows: NDArray[np.int64], actions: NDArray[Any]
    ) -> tuple[Seen, Floats, NDArray[np.bool_], NDArray[np.bool_]]:
        """The exit leaves its state as it is. It is paid later, for all the episodes at once."""
        problem, exits = self._problem, actions == self.shape.action_dim - 1
        if len(moving := rows[~exits]):
            self._rows[moving] = problem.children(self._rows[moving], actions[~exits])
        seen = self._see(problem.decode(self._rows[rows]))
        return seen, np.zeros(len(rows)), exits, np.zeros_like(exits)

    def play(self, policy: Policy, indices: range, draw: Draw, size: int | None) -> Episodes:
        parts = []
        for piece in pieces(indices, size, CHUNK):
            episodes, objects = self._build(policy, piece, draw)
            episodes.rewards[episodes.ends] = self._payment(objects.log_rewards)
            parts.append(episodes)
        return Episodes.join(parts)

    def evaluate(self, policy: Policy, size: int | None) -> dict[str, float]:
        # Every episode starts alike and moves without chance, so one stands for any number.
        greedy = Draw(self._config.seed, rng.Stream.EVALUATION, temperature=0.0)
        metrics = {"eval/return": float(self.play(policy, range(1), greedy, size).returns[0])}
        if self._graph is not None:
            return self._graph.metrics(self._learned(self._graph, policy, size)) | metrics
        return metrics | sampled_metrics(self._test(policy, size).log_rewards)

    def snapshot(self, policy: Policy, size: int | None) -> dict[str, Any]:
        graph, objects = self._graph, self._test(policy, size)
        learned = self._learned(graph, policy, size) if graph else None
        return describe_policy(self._problem, objects.finals, objects.log_rewards, graph, learned)

    def frame(self, policy: Policy, indices: range, draw: Draw, size: int | None) -> "pl.DataFrame":
        from launcher.envs.columns import sample_frame

        return sample_frame(self._problem, *self._sample(policy, indices, draw, size))

    @cached_property
    def _graph(self) -> StateGraph | None:
        return StateGraph.search(self._problem, self._config.eval.max_states)

    def _learned(self, graph: StateGraph, policy: Policy, size: int | None) -> Floats:
        def probabilities(states: States) -> torch.Tensor:
            return torch.from_numpy(np.exp(log_softmax(policy(*self._see(states)))))

        return graph.terminal_distribution(probabilities, graph.chunk_for(size))

    def _test(self, policy: Policy, size: int | None) -> PackedTrajectories:
        draw = Draw(self._config.seed, rng.Stream.EVALUATION)
        return self._sample(policy, range(self._config.eval.n_samples), draw, size)[0]

    def _sample(
        self, policy: Policy, indices: range, draw: Draw, size: int | None
    ) -> tuple[PackedTrajectories, Floats]:
        """Return objects with their trajectories' log-probabilities, and drop the observations."""
        built = (self._build(policy, piece, draw) for piece in pieces(indices, size, CHUNK))
        parts = [(objects, episodes.totals(episodes.log_probs)) for episodes, objects in built]
        batches, log_pf = zip(*parts, strict=True)
        return PackedTrajectories.join(batches), np.concatenate(log_pf)

    def _build(
        self, policy: Policy, indices: range, draw: Draw
    ) -> tuple[Episodes, PackedTrajectories]:
        episodes = roll_out(self, policy, indices, draw)
        return episodes, PackedTrajectories(
            indices=np.arange(indices.start, indices.stop),
            lengths=episodes.lengths,
            actions=episodes.actions,
            finals=self._rows,
            conditions=np.empty((len(indices), 0)),
            log_rewards=self._problem.log_rewards(self._rows),
        )

    def _payment(self, log_rewards: Floats) -> Floats:
        if self._ppo.maximize == "log_reward":
            return log_rewards
        if log_rewards.max() > _LARGEST_LOG_REWARD:
            raise LauncherError(
                f"algorithm.maximize: a reward of exp({log_rewards.max():.4g}) is too large for "
                "the critic to fit. Set algorithm.maximize=log_reward."
            )
        return np.exp(log_rewards)

    def _see(self, states: States) -> Seen:
        observations = self._preprocessor(states)
        if self._config.policy.name != "tabular":  # which reads a state's number
            observations = observations.to(torch.get_default_dtype())
        return Seen(observations.cpu().numpy(), self._problem.allowed(states).cpu().numpy())
