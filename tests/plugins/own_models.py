"""A user's policies and losses, and a continuous environment that needs its own policy."""

import torch
from gfn.env import Env
from gfn.estimators import Estimator, PolicyMixin
from gfn.gflownet import TBGFlowNet
from torch import nn


class Gated(nn.Module):
    def __init__(self, input_dim, output_dim, width):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(input_dim, 2 * width), nn.GLU())
        self.last_layer = nn.Linear(width, output_dim)

    def forward(self, inputs):
        return self.last_layer(self.trunk(inputs))


class TooWide(nn.Linear):
    def __init__(self, input_dim, output_dim, width):
        super().__init__(input_dim, output_dim + width)


class ScaledTB(TBGFlowNet):
    def __init__(self, scale, **policies):
        super().__init__(**policies)
        self.scale = scale

    def loss(self, env, trajectories, **options):
        return self.scale * super().loss(env, trajectories, **options)


class Jump(Env):
    """One jump from 0, rewarded by three times the density of N(1, 1)."""

    is_tree = True

    def __init__(self):
        far = torch.tensor([torch.inf])
        super().__init__(torch.zeros(2), (2,), (1,), dummy_action=far, exit_action=-far)

    def step(self, states, actions):
        return self.States(torch.cat([actions.tensor, torch.ones_like(actions.tensor)], dim=-1))

    def backward_step(self, states, actions):
        return self.States(torch.zeros_like(states.tensor))

    def is_action_valid(self, states, actions, backward=False):
        return True

    def log_reward(self, states):
        density = torch.distributions.Normal(1.0, 1.0).log_prob(states.tensor[..., 0])
        return density + self.log_partition()

    def log_partition(self, condition=None):
        return torch.tensor(3.0).log()


class JumpPolicy(PolicyMixin, Estimator):
    expected_output_dim = 1

    def __init__(self, preprocessor, input_dim, is_backward):
        super().__init__(nn.Linear(input_dim, 1), preprocessor, is_backward)

    def to_probability_distribution(self, states, module_output):
        return JumpOrExit(module_output, landed=states.tensor[..., 1:] == 1)


class JumpOrExit(torch.distributions.Normal):
    def __init__(self, mean, landed):
        super().__init__(mean, 1.0)
        self.landed = landed

    def sample(self, sample_shape=()):
        return super().sample().masked_fill(self.landed, -torch.inf)

    def log_prob(self, value):
        return (super().log_prob(value.masked_fill(self.landed, 0.0)) * ~self.landed)[..., 0]
