"""The `nn.Module`s behind discrete policies and state flows."""

import copy
import inspect
from contextlib import suppress
from typing import Any

import torch
from gfn.estimators import Estimator
from gfn.preprocessors import EnumPreprocessor, Preprocessor
from gfn.utils.modules import Tabular
from torch import nn

from launcher.config.gflownet import (
    CustomPolicyConfig,
    MLPConfig,
    PolicyConfig,
    TabularConfig,
    TransformerConfig,
)
from launcher.envs.problem import Problem
from launcher.errors import ConfigError
from launcher.plugins import locate
from launcher.training.modules import build_module

_LARGEST_TABLE = 20_000_000


class Transformer(nn.Module):
    """An encoder over one-hot slots, read out from the mean of its tokens."""

    def __init__(self, config: TransformerConfig, slots: int, values: int, output_dim: int) -> None:
        super().__init__()
        self.trunk = _Encoder(config, slots, values)
        self.last_layer = nn.Linear(config.hidden_dim, output_dim)

    def forward(self, one_hot: torch.Tensor) -> torch.Tensor:
        return self.last_layer(self.trunk(one_hot))


class _Encoder(nn.Module):
    def __init__(self, config: TransformerConfig, slots: int, values: int) -> None:
        super().__init__()
        width = config.hidden_dim
        self.embed = nn.Linear(values, width, bias=False)
        self.positions = nn.Parameter(torch.randn(slots, width) / values**0.5)
        # Dropout would draw from the global generator, and tie the result to the layout.
        layers = [
            nn.TransformerEncoderLayer(
                width, config.n_heads, 2 * width, dropout=0.0, batch_first=True, norm_first=True
            )
            for _ in range(config.n_layers)
        ]
        self.layers = nn.Sequential(*layers, nn.LayerNorm(width))

    def forward(self, one_hot: torch.Tensor) -> torch.Tensor:
        tokens = self.embed(one_hot.unflatten(-1, (len(self.positions), -1))) + self.positions
        return self.layers(tokens).mean(dim=-2)


class Networks:
    """Makes the modules of one model, each of which may share the first one's trunk."""

    def __init__(self, config: PolicyConfig, problem: Problem) -> None:
        self._config, self._problem = config, problem
        self._first: Any = None
        self.preprocessor: Preprocessor = problem.preprocessor()
        if isinstance(config, TabularConfig):
            self._table_rows = _table_rows(problem)
            self.preprocessor = EnumPreprocessor(problem.env.get_states_indices)
        self.condition_dim = problem.evaluated_conditions().shape[1]
        self.input_dim = self.preprocessor.output_dim + self.condition_dim
        found = isinstance(config, CustomPolicyConfig) and locate(config.target, "policy")
        # An estimator is a whole policy. A state flow then has to be a network of our own.
        self.target_is_estimator = inspect.isclass(found) and issubclass(found, Estimator)
        if self.target_is_estimator:
            self._config = MLPConfig()

    def make(self, output_dim: int) -> nn.Module:
        # Sharing needs a `trunk` and a linear `last_layer`, as torchgfn's MLP has them.
        head = getattr(self._first, "last_layer", None)
        if self._config.backward != "learned" and isinstance(head, nn.Linear):
            shared = {id(child): child for child in self._first.children() if child is not head}
            module = copy.deepcopy(self._first, shared | {id(self._problem.env): self._problem.env})
            module.last_layer = nn.Linear(head.in_features, output_dim)
            module.output_dim = output_dim
        else:
            module = self._new(output_dim)
        if self._first is None:
            self._first = module
        return module

    def _new(self, output_dim: int) -> nn.Module:
        config, problem, input_dim = self._config, self._problem, self.input_dim
        if isinstance(config, TabularConfig):
            table = Tabular(self._table_rows, output_dim)
            table.device = problem.env.device  # or its first call would reassign the parameter
            return table
        if isinstance(config, TransformerConfig):
            if problem.lattice is None:
                raise ConfigError(
                    f"policy: the transformer reads sequences, grid points, spins and sets, but "
                    f"not this space ({problem.description}). Use policy=mlp."
                )
            return Transformer(
                config, problem.lattice.n_slots, problem.lattice.n_values, output_dim
            )
        return build_module(config, input_dim, output_dim, problem.env)


def _table_rows(problem: Problem) -> int:
    env = problem.env
    if env.is_discrete and not env.is_conditional:
        with suppress(NotImplementedError):
            if env.n_states <= _LARGEST_TABLE:
                env.get_states_indices(problem.start(1))
                return int(env.n_states)
    raise ConfigError(
        f"policy: a table needs an unconditional environment that numbers its states, and has at "
        f"most {_LARGEST_TABLE:,}. That rules out this one ({problem.description}). Use policy=mlp."
    )


def lower_to_bfloat16(module: nn.Module, device: torch.device) -> None:
    """Run `module` under autocast. Its weights, its outputs and so the loss stay in float32."""
    forward = module.forward

    def lowered(*inputs: Any, **options: Any) -> torch.Tensor:
        # The cache of cast weights would go stale inside a CUDA graph.
        with torch.autocast(device.type, torch.bfloat16, cache_enabled=False):
            return forward(*inputs, **options).float()

    module.forward = lowered
