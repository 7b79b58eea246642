"""Environments with one mistake each."""

import torch
from purse import Purse


class Masked(Purse):
    """Lets a subclass spoil a mask."""

    def forward_mask(self, states, right):
        return right

    def backward_mask(self, states, right):
        return right

    def make_states_class(self):
        env = self

        class States(super().make_states_class()):
            def _compute_forward_masks(self):
                return env.forward_mask(self, super()._compute_forward_masks())

            def _compute_backward_masks(self):
                return env.backward_mask(self, super()._compute_backward_masks())

        return States


class DeadEnd(Masked):
    stops_anywhere = False

    def forward_mask(self, states, right):
        return right & (self.total(states) < self.budget)


class FalselyStopsAnywhere(Masked):
    def forward_mask(self, states, right):
        right[..., -1] &= self.total(states)[..., 0] > 0
        return right


class Endless(Masked):
    max_steps = 40

    def forward_mask(self, states, right):
        return torch.ones_like(right)


class NoExitColumn(Masked):
    def forward_mask(self, states, right):
        return right[..., :-1]


class TooManyParents(Masked):
    def backward_mask(self, states, right):
        return torch.ones_like(right)


class TooFewParents(Masked):
    def backward_mask(self, states, right):
        return right & (self.values == 1)


class FalseTree(Purse):
    is_tree = True


class WrongWayBack(Purse):
    def backward_step(self, states, actions):
        return self.States(states.tensor.scatter(-1, actions.tensor, 0))


class Idle(Masked):
    def step(self, states, actions):
        return states

    backward_step = step

    def backward_mask(self, states, right):
        return torch.ones_like(right)


class CrashingStep(Purse):
    def step(self, states, actions):
        raise KeyError("no such coin")


class ZeroReward(Purse):
    def log_reward(self, states):
        return self.total(states)[..., 0].log()


class ColumnReward(Purse):
    def log_reward(self, states):
        return self.total(states) / 2
