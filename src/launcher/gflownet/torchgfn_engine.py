"""The `torchgfn` engine for any problem. Continuous ones are drawn by torchgfn's own sampler."""

import numpy as np
import torch
from gfn.containers import Trajectories
from gfn.estimators import Estimator
from gfn.gflownet import GFlowNet
from gfn.samplers import Sampler
from numpy.typing import NDArray

from launcher import rng
from launcher.envs.problem import Problem
from launcher.envs.torch_globals import seeded
from launcher.errors import ConfigError
from launcher.gflownet.engine import Draw, Engine
from launcher.gflownet.objective import Objective
from launcher.gflownet.reference import ReferenceEngine
from launcher.plugins import parameter_names


def build_reference_engine(model: GFlowNet, problem: Problem, objective: Objective) -> Engine:
    return (ReferenceEngine if problem.n_actions else SamplerEngine)(model, problem, objective)


class SamplerEngine(ReferenceEngine):
    """Seeds the sampler for each piece, so a run repeats for one layout and across a resume."""

    def _roll_out(
        self, numbers: NDArray[np.int64], draw: Draw
    ) -> tuple[Trajectories, torch.Tensor]:
        options: dict[str, float] = {}
        if draw.longest:
            options = dict.fromkeys({"longest"} & _options_of(self._pf), True)
        else:
            for name, value in (("epsilon", draw.epsilon), ("temperature", draw.temperature)):
                if value != Draw._field_defaults[name]:
                    require_option(self._pf, self._problem, name, key=name)
                    options[name] = value
        with seeded(rng.key(draw.key, rng.Stream.ACTIONS, int(numbers[0])), self._env.device):
            trajectories = Sampler(self._pf).sample_trajectories(
                self._env, states=self._given.start(len(numbers)), save_logprobs=True, **options
            )
        # They are the behaviour policy's, and have no gradient: no loss may come to use them.
        log_pf, trajectories.log_probs = trajectories.log_probs.double().sum(dim=0), None
        return trajectories, log_pf


def require_option(policy: Estimator, problem: Problem, name: str, key: str) -> None:
    """Refuse `epsilon` or `temperature`, set by `key`, unless the policy can sample with it."""
    if not problem.n_actions and name not in _options_of(policy):
        raise ConfigError(
            f"{key}: the policy for this continuous space ({problem.description}) takes no "
            f"{name}. Leave {key} at its default."
        )


def _options_of(policy: Estimator) -> set[str]:
    return parameter_names(policy.to_probability_distribution)
