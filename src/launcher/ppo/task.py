"""The PPO task: play episodes, estimate advantages, and take steps on global minibatches."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from launcher import rng
from launcher.batching.plan import Share, micro_batches
from launcher.config.ppo import PPOConfig
from launcher.config.schema import Config
from launcher.distributed.ranks import Ranks
from launcher.ppo.advantage import gae, returns_so_far
from launcher.ppo.distributions import Floats
from launcher.ppo.loss import METRICS, ppo_loss
from launcher.ppo.minibatches import deal
from launcher.ppo.model import ActorCritic
from launcher.ppo.networks import runner
from launcher.ppo.policy import Policy, masked
from launcher.ppo.rollout import Draw, Episodes
from launcher.ppo.world import World
from launcher.training.parameters import FlatParameters
from launcher.training.task import Iteration, Totals

if TYPE_CHECKING:
    import polars as pl

_MOST_ROWS = 8192  # steps that pass through a network at once, whatever the micro-batch
_EPSILON = 1e-8


class Batch(NamedTuple):
    share: Share
    episodes: Episodes
    values: Floats  # [steps]
    last_values: Floats  # [n]

    @property
    def env_steps(self) -> int:
        return len(self.values)


class Steps(NamedTuple):
    """What the loss needs of each of this rank's steps."""

    inputs: NDArray[Any]
    allowed: NDArray[np.bool_]
    actions: NDArray[Any]
    log_probs: Floats
    advantages: Floats
    targets: Floats


class Minibatch(NamedTuple):
    steps: Steps
    rows: NDArray[np.int64]  # this rank's part, which may be empty
    size: int  # steps on all ranks
    episode_means: Floats  # this rank's share of the batch's mean return and length


class PPOTask:
    engine = "ppo"
    adam_eps = 1e-5
    reward_metric = "train/return"
    metric_names: tuple[str, ...] = (*METRICS, "train/return", "train/mean_length")

    def __init__(self, config: Config, ppo: PPOConfig, world: World, ranks: Ranks) -> None:
        self._config, self._ppo, self._world, self._ranks = config, ppo, world, ranks
        key = rng.key(config.seed, rng.Stream.WEIGHTS)
        self._model = model = ActorCritic(ppo, world.shape, key, ranks.device)
        self.model: torch.nn.Module = model
        self.parameters = FlatParameters(model, ppo.lr)
        bfloat16 = config.hardware.precision == "bf16"
        self._actor = runner(model.actor, ranks.device, bfloat16)
        self._critic = runner(model.critic, ranks.device, bfloat16)
        self._policy = Policy(model, self._actor)
        self._draw = Draw(config.seed, rng.Stream.ACTIONS)
        # Agents that exchange weights must scale their inputs alike.
        self._normalised_over = ranks.agent if config.sync.name == "independent" else ranks.trainers
        self._report: dict[str, float] = {}
        returns_so_far(np.zeros(1), np.ones(1, np.int64), ppo.gamma)

        self.env, self.grad_clip = world.env, ppo.grad_clip
        self.fingerprint, self.shard_size = world.fingerprint, world.shard_size
        self.warnings = list(world.warnings)
        self.notes = [f"env: {world.description}"]

    def collect(self, iteration: Iteration, micro_batch_size: int | None) -> Batch:
        share, size = iteration.share, micro_batch_size
        episodes = self._world.play(self._policy, share.indices, self._draw, size)
        values = self._values(episodes.observations, size)
        return Batch(share, episodes, values, self._values(episodes.last_observations, size))

    def updates(self, batch: Batch) -> Iterator[Minibatch]:
        ppo, ranks, episodes = self._ppo, self._ranks, batch.episodes
        rewards = self._update_normalisers(episodes)
        advantages = gae(
            rewards,
            batch.values,
            episodes.lengths,
            episodes.terminated,
            batch.last_values,
            ppo.gamma,
            ppo.gae_lambda,
        )
        targets = batch.values + advantages

        # Ranks hold consecutive episodes, so their counts give each step its global place.
        before = batch.env_steps * (np.array(ranks.agent.ranks) > ranks.rank)
        both = np.stack([advantages, targets])
        sums = ranks.agent.sum([batch.env_steps, *both.sum(1), *np.square(both).sum(1), *before])
        total, first = int(sums[0]), int(sums[5 + ranks.agent.ranks.index(ranks.rank)])
        means = sums[1:3] / total
        variances = np.maximum(sums[3:5] / total - means**2, 0)
        # The advantages are what the critic's values miss of the targets.
        explained = 1 - variances[0] / variances[1] if variances[1] > _EPSILON**2 else 0.0
        self._report = {"train/explained_variance": float(explained)}
        if ppo.normalize_advantages:
            advantages = (advantages - means[0]) / np.sqrt(variances[0] + _EPSILON)

        steps = self._steps(episodes, advantages, targets)
        indices, own = batch.share.agent_indices, range(first, first + batch.env_steps)
        episode_means = np.array([episodes.rewards.sum(), batch.env_steps]) / len(indices)
        for epoch in range(ppo.epochs):
            key = rng.key(self._config.seed, rng.Stream.SHUFFLING, indices.start, epoch)
            for rows, count in deal(key, total, own, ppo.minibatch_size):
                yield Minibatch(steps, rows, count, episode_means)

    def statistics(self, update: Minibatch, micro_batch_size: int | None) -> None:
        """The deal has told each minibatch its global size already."""

    def accumulate(
        self, update: Minibatch, totals: Totals | None, micro_batch_size: int | None
    ) -> Totals:
        metrics = np.zeros(len(METRICS))
        for piece in micro_batches(len(update.rows), self._rows_at_once(micro_batch_size)):
            rows = update.rows[piece]
            steps = Steps._make([column.take(rows, axis=0) for column in update.steps])
            with np.errstate(all="ignore"):  # the trainer reports a run that has diverged
                metrics += self._backward(steps, update.size)
        return np.concatenate([metrics, update.episode_means])

    def rehearse(self, size: int, waiting: int = 0) -> None:
        episodes = self._world.play(self._policy, range(size), self._draw, size)
        zeros = np.zeros(len(episodes.rewards))
        steps = self._steps(episodes, zeros, zeros)
        # A first policy's episodes may be short, so their steps are repeated up to the longest.
        longest = self._world.max_steps or int(episodes.lengths.max())
        searching = self._config.hardware.micro_batch_size == "auto"
        held = (size + waiting) * longest * searching
        # A step is held up to three times while a rollout is packed.
        ballast = np.ones(3 * held * sum(column[:1].nbytes for column in steps), np.uint8)
        rows = np.arange(min(size * longest, _MOST_ROWS)) % len(zeros)
        self._values(episodes.observations[rows], size)
        rows = rows[: self._ppo.minibatch_size]
        self.accumulate(Minibatch(steps, rows, len(rows), np.zeros(2)), None, size)
        del ballast

    def report(self, thorough: bool) -> dict[str, float]:
        return self._report

    def evaluate(self, micro_batch_size: int | None) -> dict[str, float]:
        return self._world.evaluate(self._policy, micro_batch_size)

    def snapshot(self, micro_batch_size: int | None) -> dict[str, Any]:
        return self._world.snapshot(self._policy, micro_batch_size)

    def draw(
        self, indices: range, temperature: float, micro_batch_size: int | None
    ) -> "pl.DataFrame":
        draw = Draw(self._config.seed, rng.Stream.SAMPLING, temperature)
        return self._world.frame(self._policy, indices, draw, micro_batch_size)

    def fresh_weights(self, key: int) -> Mapping[str, torch.Tensor]:
        fresh = ActorCritic(self._ppo, self._world.shape, key, self._ranks.device)
        # The normalisers are shared with the other agents, and must stay so.
        fresh.observations, fresh.returns = self._model.observations, self._model.returns
        return dict(fresh.state_dict())

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The model holds everything, its normalisers included."""

    def _update_normalisers(self, episodes: Episodes) -> Floats:
        """Return the rewards to learn from.

        This comes before the epochs, so that the policy is fitted to the scale that it will act on.
        """
        observations, returns = self._model.observations, self._model.returns
        if observations is not None:
            observations.update(self._normalised_over.sum(observations.sums(episodes.observations)))
        if returns is None:
            return episodes.rewards
        so_far = returns_so_far(episodes.rewards, episodes.lengths, self._ppo.gamma)
        returns.update(self._normalised_over.sum(returns.sums(so_far[:, None])))
        return returns.scale(episodes.rewards)

    def _steps(self, episodes: Episodes, advantages: Floats, targets: Floats) -> Steps:
        inputs = self._model.inputs(episodes.observations)
        return Steps(
            inputs, episodes.allowed, episodes.actions, episodes.log_probs, advantages, targets
        )

    def _backward(self, steps: Steps, count: int) -> Floats:
        outputs, actor_backward = self._actor.differentiable(steps.inputs)
        values, critic_backward = self._critic.differentiable(steps.inputs)
        new = self._policy.distribution.likelihood(masked(outputs, steps.allowed), steps.actions)
        loss = ppo_loss(
            self._ppo,
            new.log_probs,
            new.entropies,
            values[:, 0],
            steps.log_probs,
            steps.advantages,
            steps.targets,
            count,
        )
        actor_backward(new.backward(loss.by_log_prob, loss.by_entropy))
        critic_backward(loss.by_value[:, None])
        return loss.metrics

    def _values(self, observations: NDArray[Any], micro_batch_size: int | None) -> Floats:
        pieces = micro_batches(len(observations), self._rows_at_once(micro_batch_size))
        inputs = self._model.inputs
        return np.concatenate([self._critic(inputs(observations[p]))[:, 0] for p in pieces])

    def _rows_at_once(self, micro_batch_size: int | None) -> int:
        """A micro-batch counts episodes, so it stands for the steps of that many of the longest."""
        return min((micro_batch_size or _MOST_ROWS) * (self._world.max_steps or 1), _MOST_ROWS)
