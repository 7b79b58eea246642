"""The GFlowNet task: sample, mix in replay, and backpropagate each piece's share of the loss."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gfn.estimators import Estimator

from launcher import rng
from launcher.batching.plan import micro_batches, pieces
from launcher.config.gflownet import LossConfig
from launcher.config.schema import Config
from launcher.distributed.ranks import Ranks
from launcher.envs.problem import Problem
from launcher.gflownet.engine import Draw
from launcher.gflownet.engines import build_engine
from launcher.gflownet.evaluation import Evaluator
from launcher.gflownet.models import build_model
from launcher.gflownet.networks import lower_to_bfloat16
from launcher.gflownet.objective import Count, Objective
from launcher.replay.modes import ModeSet
from launcher.replay.protocol import Replay, Reply
from launcher.training.progress import decayed
from launcher.training.task import Iteration, Totals
from launcher.trajectories import PackedTrajectories

if TYPE_CHECKING:
    import polars as pl


@dataclass
class Batch:
    iteration: Iteration
    fresh: list[PackedTrajectories]  # one for each micro-batch
    env_steps: int
    replayed: PackedTrajectories | None = None


class GFlowNetTask:
    adam_eps = 1e-8
    reward_metric = "train/mean_reward"
    shard_size = 65_536

    def __init__(
        self,
        config: Config,
        loss: LossConfig,
        problem: Problem,
        ranks: Ranks,
        replay: Replay | None,
    ) -> None:
        self._config, self._loss, self._ranks, self._replay = config, loss, ranks, replay
        self.problem, self.env = problem, problem.env
        self.model = build_model(
            loss, config.policy, problem, rng.key(config.seed, rng.Stream.WEIGHTS)
        )
        if config.hardware.precision == "bf16":
            for estimator in self.model.children():
                for network in estimator.children() if isinstance(estimator, Estimator) else ():
                    lower_to_bfloat16(network, ranks.device)
        self._objective = Objective(loss, problem.max_steps)
        self._engine, self.parameters, self.engine, engine_note = build_engine(
            config, self.model, problem, self._objective
        )
        self._evaluator = Evaluator(config.eval, config.seed, self.model, problem, self._engine)
        self._key = rng.key(config.seed, rng.Stream.ACTIONS)
        self._modes = ModeSet()
        self._reply = Reply()
        self._batch_log_z = 0.0

        self.grad_clip = loss.grad_clip
        self.fingerprint = problem.fingerprint
        self.warnings = list(problem.warnings)
        self.notes = [f"env: {problem.description}", f"engine: {engine_note}"]
        self.metric_names: tuple[str, ...] = (
            "train/loss",
            "train/mean_reward",
            "train/mean_length",
        )
        if replay:
            self.metric_names += ("replay/replayed", "replay/novelty")

    def collect(self, iteration: Iteration, micro_batch_size: int | None) -> Batch:
        indices, draw = iteration.share.indices, self._explore(iteration)
        fresh = [self._engine.sample(piece, draw)[0] for piece in pieces(indices, micro_batch_size)]
        return Batch(iteration, fresh, sum(len(piece.actions) for piece in fresh))

    def updates(self, batch: Batch) -> Iterator[Batch]:
        is_mode = [self.problem.is_mode(piece.log_rewards) for piece in batch.fresh]
        for piece, mask in zip(batch.fresh, is_mode, strict=True):
            self._modes.add(piece.finals[mask])
        if self._replay:
            fresh, options = PackedTrajectories.join(batch.fresh), self._config.replay
            wanted = 0
            if options.share and batch.iteration.consumed >= options.warmup:
                wanted = max(1, round(fresh.size * options.share / (1 - options.share)))
            self._reply = self._replay.exchange(fresh, np.concatenate(is_mode), wanted)
            batch.replayed = self._reply.replayed
        yield batch

    def statistics(self, batch: Batch, micro_batch_size: int | None) -> Totals | None:
        if not (self._objective.needs_totals or self._replay):
            return None
        centred = self._loss.name == "log_variance"
        counts = [
            self._objective.count(p.lengths, self._engine.scores(p).sum() if centred else 0.0)
            for p in self._pieces(batch, micro_batch_size)
        ]
        return sum(counts[1:], counts[0])

    def accumulate(
        self, batch: Batch, totals: Totals | None, micro_batch_size: int | None
    ) -> Totals:
        sampled = len(batch.iteration.share.agent_indices)
        if totals is None:
            totals = np.zeros(len(Count))
            totals[Count.TRAJECTORIES] = sampled
        self._batch_log_z = -float(totals[Count.SCORE_SUM] / totals[Count.TRAJECTORIES])
        loss = sum(self._engine.backward(p, totals) for p in self._pieces(batch, micro_batch_size))
        reward = sum(np.exp(piece.log_rewards).sum() for piece in batch.fresh)
        sums = [loss, reward / sampled, batch.env_steps / sampled]
        if self._replay:
            sums += [batch.replayed.size if batch.replayed else 0, self._reply.novelty]
        return np.array(sums)

    def rehearse(self, size: int, waiting: int = 0) -> None:
        self._engine.release()
        batch, _ = self._engine.sample(range(size), Draw(self._key, epsilon=1.0, longest=True))
        ballast = np.ones(waiting * sum(array.nbytes for array in batch) // size, np.uint8)
        self._engine.backward(batch, self._objective.count(batch.lengths))
        self._engine.release()
        del ballast

    def report(self, thorough: bool) -> dict[str, float]:
        metrics = {}
        log_z = self._batch_log_z if self._loss.name == "log_variance" else self._evaluator.log_z()
        if log_z is not None:
            metrics["train/log_z"] = log_z
        if thorough and self.problem.mode_threshold is not None:
            self._share_modes()
            metrics["train/modes_found"] = len(self._modes)
        if self._replay:
            # The first trainers are the first clients of the buffer ranks, one each.
            buffers = self._config.replay.num_remote_buffers or self._ranks.trainers.size
            size = self._reply.size * (self._ranks.rank < buffers)
            metrics["replay/size"] = int(self._ranks.trainers.sum([size])[0])
            metrics["replay/modes_found"] = self._reply.modes
            metrics["time/replay_wait"] = self._replay.waited
        return metrics

    def evaluate(self, micro_batch_size: int | None) -> dict[str, float]:
        return self._evaluator.evaluate(micro_batch_size)

    def snapshot(self, micro_batch_size: int | None) -> dict[str, Any]:
        return self._evaluator.snapshot(micro_batch_size)

    def draw(
        self, indices: range, temperature: float, micro_batch_size: int | None
    ) -> "pl.DataFrame":
        from launcher.envs.columns import sample_frame

        draw = Draw(
            rng.key(self._config.seed, rng.Stream.SAMPLING), temperature=temperature, trains=False
        )
        parts = pieces(indices, micro_batch_size or self._engine.sampling_piece)
        batches, log_pf = zip(*(self._engine.sample(part, draw) for part in parts), strict=True)
        return sample_frame(self.problem, PackedTrajectories.join(batches), np.concatenate(log_pf))

    def fresh_weights(self, key: int) -> Mapping[str, torch.Tensor]:
        return dict(build_model(self._loss, self._config.policy, self.problem, key).state_dict())

    def state_dict(self) -> dict[str, Any]:
        self._share_modes()
        return {"modes": self._modes.state()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._modes.merge(state["modes"])

    def _explore(self, iteration: Iteration) -> Draw:
        epsilon, temperature = iteration.exploration
        epsilon = self._loss.epsilon if epsilon is None else epsilon
        temperature = self._loss.temperature if temperature is None else temperature
        left = decayed(self._loss.exploration_decay, iteration.fraction)
        return Draw(self._key, epsilon * left, temperature**left)

    def _pieces(self, batch: Batch, size: int | None) -> Iterator[PackedTrajectories]:
        # Last sampled first: the engine may still hold its activations.
        for part in [*reversed(batch.fresh), *filter(None, [batch.replayed])]:
            yield from map(part.take, micro_batches(part.size, size))

    def _share_modes(self) -> None:
        for news in self._ranks.trainers.all_gather(self._modes.take_news()):
            self._modes.merge(news)
