"""What agents share after their own steps. All trainers know all scores, and so decide alike."""

import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from launcher import rng
from launcher.config.roles import SyncConfig
from launcher.distributed.ranks import Ranks
from launcher.training.adam import Adam
from launcher.training.task import Exploration, Task

log = logging.getLogger(__name__)


class Sync:
    """Keeps each agent's score and exploration, and shares no weights.

    That is all that `gradients` and `independent` need. The other strategies extend `_share`.
    """

    def __init__(self, config: SyncConfig, seed: int, ranks: Ranks, task: Task, adam: Adam) -> None:
        self._config, self._seed, self._ranks = config, seed, ranks
        self._task, self._adam = task, adam
        self._agent = ranks.agent_index
        agents = ranks.topology.num_agents
        self.scores = np.full(agents, np.nan)  # smoothed; NaN until an agent's first iteration
        self._generations = [0] * agents  # how often each has been replaced
        self._replaced_at = [0] * agents
        self.exploration = self._exploration_of(self._agent)

    @property
    def lead_agent(self) -> int:
        """The agent that the run's evaluation and samples stand for: the best by score."""
        return int(np.argmax(np.nan_to_num(self.scores, nan=-np.inf)))

    def score(self, metrics: Mapping[str, float]) -> float:
        """Return an agent's score for one iteration. Higher is better."""
        if self._config.score == "loss":
            return -metrics["train/loss"]
        novelty = self._config.score == "novelty"
        return metrics["replay/novelty" if novelty else self._task.reward_metric]

    def after_iteration(self, iteration: int, scores: NDArray[np.float64], last: bool) -> None:
        kept = self._config.smoothing
        smoothed = kept * self.scores + (1 - kept) * scores
        self.scores = np.where(np.isnan(self.scores), scores, smoothed)
        self._share(iteration, last)

    def report(self) -> dict[str, float]:
        if len(self.scores) == 1:
            return {}
        row = {"sync/lead_agent": self.lead_agent, "sync/replacements": sum(self._generations)}
        agents: dict[str, float] = {}
        for agent, score in enumerate(self.scores.tolist()):
            values = {"score": score, "replacements": self._generations[agent]}
            values |= self._exploration_of(agent)._asdict()
            agents |= {f"agents/{agent}/{k}": v for k, v in values.items() if v is not None}
        return {**row, **agents}

    def state_dict(self) -> dict[str, Any]:
        return {
            "scores": self.scores.tolist(),
            "generations": list(self._generations),
            "replaced_at": list(self._replaced_at),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.scores = np.array(state["scores"])
        self._generations = list(state["generations"])
        self._replaced_at = list(state["replaced_at"])
        self.exploration = self._exploration_of(self._agent)

    def _share(self, iteration: int, last: bool) -> None:
        """Agents keep their weights to themselves."""

    def _average(self, weights: NDArray[np.float64]) -> torch.Tensor:
        """Return the agents' weighted average. One trainer speaks for each, however many it has."""
        share = weights[self._agent] if self._ranks.leads_agent else 0.0
        total = self._task.parameters.values * float(share)
        self._ranks.trainers.sum_in_place(total)
        return total

    def _exploration_of(self, agent: int) -> Exploration:
        generation = self._generations[agent] if self._config.redraw else 0

        def draw(name: str, span: tuple[float, ...] | None) -> float | None:
            if span is None:
                return None
            key = rng.key(self._seed, rng.Stream.EXPLORATION, name)
            return span[0] + (span[1] - span[0]) * float(rng.uniform(key, agent, generation))

        return Exploration(
            draw("epsilon", self._config.epsilon_range),
            draw("temperature", self._config.temperature_range),
        )


class Average(Sync):
    def _share(self, iteration: int, last: bool) -> None:
        # Averaging at the end too leaves a finished run with one model.
        if last or iteration % self._config.every == 0:
            agents = len(self.scores)
            self._task.parameters.values.copy_(self._average(np.full(agents, 1 / agents)))


class Selective(Sync):
    def _share(self, iteration: int, last: bool) -> None:
        replaced = [] if last else self._choose(iteration)
        if not replaced:
            return
        config = self._config
        average = self._average(donor_weights(self.scores, replaced, config.weighting))
        for agent in replaced:
            source = "fresh weights" if config.restart else "an average of the others"
            log.info(
                f"Iteration {iteration}: agent {agent}, with score {self.scores[agent]:.4g}, "
                f"takes {source}."
            )
            self.scores[agent] = np.nan
            self._generations[agent] += 1
            self._replaced_at[agent] = iteration
        if self._agent not in replaced:
            return
        if config.restart:
            labels = (self._agent, self._generations[self._agent])
            key = rng.key(self._seed, rng.Stream.WEIGHTS, *labels)
            self._task.model.load_state_dict(self._task.fresh_weights(key))
        else:
            self._task.parameters.values.lerp_(average, 1 - config.momentum)
        if config.reset_optimizer or config.restart:
            self._adam.reset()
        self.exploration = self._exploration_of(self._agent)

    def _choose(self, iteration: int) -> list[int]:
        config = self._config
        # The best agent is never replaced: there must be one to learn from.
        *candidates, _ = np.argsort(self.scores, kind="stable").tolist()
        due = iteration % config.every == 0
        worst = candidates[: math.ceil(round(config.share * len(self.scores), 9))] if due else []
        failing = [
            agent
            for agent in candidates
            if config.threshold is not None
            and self.scores[agent] < config.threshold
            and iteration >= config.warmup
            and (
                not self._generations[agent]
                or iteration - self._replaced_at[agent] >= config.cooldown
            )
        ]
        return sorted({*worst, *failing})


def donor_weights(
    scores: NDArray[np.float64], replaced: list[int], weighting: str
) -> NDArray[np.float64]:
    """Return each agent's weight in the average that the replaced ones take."""
    donors = np.setdiff1d(np.arange(len(scores)), replaced)
    places = np.argsort(np.argsort(scores[donors], kind="stable")) + 1  # the worst has place 1
    weights = np.zeros(len(scores))
    weights[donors] = {
        "uniform": 1.0,
        "rank": places,
        "softmax": np.exp(scores[donors] - scores[donors].max()),
        "best": places == len(donors),
    }[weighting]
    return np.asarray(weights / weights.sum())


def build_sync(config: SyncConfig, seed: int, ranks: Ranks, task: Task, adam: Adam) -> Sync:
    strategy = {"average": Average, "selective": Selective}.get(config.name, Sync)
    return strategy(config, seed, ranks, task, adam)
