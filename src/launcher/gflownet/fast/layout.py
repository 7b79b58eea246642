"""Finds the MLPs of a torchgfn model, and says where their weights lie in the flat buffer."""

from collections.abc import Iterator

import numpy as np
from gfn.gflownet import GFlowNet
from gfn.utils.modules import MLP
from torch import nn

from launcher.envs.lattice import Lattice
from launcher.gflownet.fast.mlp import Network
from launcher.gflownet.models import forward_policy
from launcher.training.parameters import FlatParameters


def store_by_input(model: GFlowNet) -> None:
    """Store each first layer with a row for each input. To torch, only its strides change."""
    for module in model.modules():
        if isinstance(module, MLP):
            layer = next(_linear(module.trunk))
            layer.weight.data = layer.weight.data.T.contiguous().T


def describe_networks(model: GFlowNet, lattice: Lattice, flat: FlatParameters) -> list[Network]:
    """Return a network for each trunk, the forward policy's first."""
    pf, n = forward_policy(model), lattice.n_actions
    columns = {pf: 0}
    for name, column in (("pb", n), ("logF", 2 * n - 1)):
        columns.setdefault(getattr(model, name, None), column)

    heads: dict[nn.Sequential, list[list[int]]] = {}
    for estimator, column in columns.items():
        # A policy with no MLP is uniform, and its columns stay 0.
        if isinstance(module := getattr(estimator, "module", None), MLP):
            head = module.last_layer
            places = [flat.offsets[head.weight], flat.offsets[head.bias]]
            heads.setdefault(module.trunk, []).append([*places, head.out_features, column])
    return [
        Network(
            next(_linear(trunk)).out_features,
            lattice.n_values,
            np.array([[flat.offsets[f.weight], flat.offsets[f.bias]] for f in _linear(trunk)]),
            np.array(own),
        )
        for trunk, own in heads.items()
    ]


def _linear(trunk: nn.Sequential) -> Iterator[nn.Linear]:
    return (layer for layer in trunk if isinstance(layer, nn.Linear))
