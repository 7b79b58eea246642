"""The modules that `policy=mlp` and a `_target_` name, for GFlowNets and PPO alike."""

from typing import Any

from gfn.utils.modules import MLP
from torch import nn

from launcher.config.gflownet import CustomPolicyConfig, MLPConfig
from launcher.errors import ConfigError
from launcher.plugins import instantiate


def build_module(
    config: MLPConfig | CustomPolicyConfig, input_dim: int, output_dim: int, env: Any
) -> nn.Module:
    if isinstance(config, MLPConfig):
        sizes = input_dim, output_dim, config.hidden_dim, config.n_layers
        return MLP(*sizes, activation_fn=config.activation)
    module = instantiate(
        config.target, "policy", input_dim=input_dim, output_dim=output_dim, env=env
    )
    if not isinstance(module, nn.Module):
        raise ConfigError(
            f"policy: {config.target.path} gave a {type(module).__name__}, which is not a "
            "torch.nn.Module. Derive it from one."
        )
    return module
