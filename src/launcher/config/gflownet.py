"""The `algorithm` and `policy` sections of a GFlowNet."""

from dataclasses import dataclass
from typing import Literal

from launcher.config.options import Target, option, section_target

Decay = Literal["constant", "linear", "cosine"]
Weighting = Literal[
    "geometric_within", "geometric", "equal_within", "equal", "DB", "ModifiedDB", "TB"
]


@dataclass(frozen=True)
class GFlowNetOptions:
    """What all GFlowNet losses have in common."""

    lr: float = option(1e-3, "Adam's learning rate for the networks.", at_least=0)
    lr_log_z: float = option(
        0.1, "Adam's learning rate for log Z, where it is learned.", at_least=0
    )
    init_log_z: float = option(0.0, "First value of log Z, where it is learned.")
    grad_clip: float | None = option(None, "Largest norm of the gradient.", above=0)
    epsilon: float = option(
        0.0, "Chance of a uniformly random action while training.", at_least=0, at_most=1
    )
    temperature: float = option(1.0, "Divides the logits while training.", above=0)
    exploration_decay: Decay = option(
        "constant", "How epsilon falls to 0, and temperature returns to 1, over the budget."
    )


@dataclass(frozen=True)
class BalanceConfig(GFlowNetOptions):
    name: Literal["tb", "db", "modified_db", "log_variance"] = option(
        "tb", "Trajectory balance, detailed balance, modified DB or log-partition variance."
    )


@dataclass(frozen=True)
class SubTBConfig(GFlowNetOptions):
    name: Literal["subtb"] = option("subtb", "Sub-trajectory balance.")
    weighting: Weighting = option("geometric_within", "How torchgfn weights sub-trajectories.")
    lamda: float = option(0.9, "Base of the geometric weightings.", above=0)


@dataclass(frozen=True)
class FlowMatchingConfig(GFlowNetOptions):
    name: Literal["fm"] = option("fm", "Flow matching.")
    alpha: float = option(1.0, "Weight of the term that matches rewards.", above=0)


@dataclass(frozen=True)
class CustomLossConfig(GFlowNetOptions):
    name: Literal["custom"] = option("custom", "Your own torchgfn `GFlowNet`.")
    target: Target = section_target("Its class. Keys not listed here are its arguments.")
    mean_over: Literal["trajectories", "transitions", "non_exit_transitions"] = option(
        "trajectories", "What its loss is a mean over. A batch is split exactly by this count."
    )


@dataclass(frozen=True)
class PolicyOptions:
    backward: Literal["tied", "learned", "uniform"] = option(
        "tied",
        "The backward policy: a head on the forward policy's trunk, a network of its own, or "
        "fixed. A state flow shares the trunk unless this is `learned`.",
    )


@dataclass(frozen=True)
class MLPConfig(PolicyOptions):
    name: Literal["mlp"] = option("mlp", "A multilayer perceptron.")
    hidden_dim: int = option(256, "Width of each hidden layer.", at_least=1)
    n_layers: int = option(2, "Hidden layers.", at_least=1)
    activation: Literal["relu", "leaky_relu", "tanh", "elu"] = option("relu", "After each layer.")


@dataclass(frozen=True)
class TabularConfig(PolicyOptions):
    name: Literal["tabular"] = option("tabular", "A row of logits for each state.")


@dataclass(frozen=True)
class TransformerConfig(PolicyOptions):
    name: Literal["transformer"] = option("transformer", "An encoder with a token for each slot.")
    hidden_dim: int = option(64, "Width of the tokens.", at_least=1)
    n_layers: int = option(2, "Encoder layers.", at_least=1)
    n_heads: int = option(4, "Attention heads. It must divide `hidden_dim`.", at_least=1)


@dataclass(frozen=True)
class CustomPolicyConfig(PolicyOptions):
    name: Literal["custom"] = option("custom", "Your own `nn.Module`.")
    target: Target = section_target(
        "Its class, called with `input_dim`, `output_dim` and the keys not listed here."
    )


LossConfig = BalanceConfig | SubTBConfig | FlowMatchingConfig | CustomLossConfig
PolicyConfig = MLPConfig | TabularConfig | TransformerConfig | CustomPolicyConfig
