"""A user's own environment. docs/plugins.md shows it."""

import torch
from gfn.env import DiscreteEnv


class Purse(DiscreteEnv):
    """Put coins into a purse, up to a budget. A state counts the coins of each value."""

    stops_anywhere = True

    def __init__(self, values, budget, device="cpu"):
        self.values, self.budget = torch.tensor(values, device=device), budget
        s0 = torch.zeros(len(values), dtype=torch.long, device=device)
        super().__init__(len(values) + 1, s0, s0.shape, sf=s0 - 1)

    def total(self, states):
        return (states.tensor * self.values).sum(-1, keepdim=True)

    def make_states_class(self):
        env = self

        class PurseStates(super().make_states_class()):
            def _compute_forward_masks(self):
                fits = env.total(self) + env.values <= env.budget
                return torch.cat([fits, torch.ones_like(fits[..., :1])], dim=-1)

            def _compute_backward_masks(self):
                return self.tensor > 0

        return PurseStates

    def step(self, states, actions):
        return self.States(states.tensor.scatter(-1, actions.tensor, 1, reduce="add"))

    def backward_step(self, states, actions):
        return self.States(states.tensor.scatter(-1, actions.tensor, -1, reduce="add"))

    def log_reward(self, states):
        return self.total(states)[..., 0] / 2
