"""Keyed inverse-CDF sampling from masked logits, with no host sync."""

import torch


def behaviour(
    logits: torch.Tensor,
    allowed: torch.Tensor,
    epsilon: float | torch.Tensor,
    temperature: float | torch.Tensor,
    longest: bool,
) -> torch.Tensor:
    """Return the probabilities that actions are drawn with: [n, n_actions], in float64."""
    if longest:
        moves = allowed[:, :-1]
        allowed = torch.cat([moves, ~moves.any(dim=1, keepdim=True)], dim=1)
    policy = (logits.double() / temperature).masked_fill(~allowed, -torch.inf).softmax(dim=1)
    uniform = allowed.double() / allowed.sum(dim=1, keepdim=True)
    mixed = (1 - epsilon) * policy + epsilon * uniform
    # A diverged policy must still end its trajectories, so that the loss can report it.
    return torch.where(mixed.isnan(), uniform, mixed)


def inverse_cdf(probabilities: torch.Tensor, draws: torch.Tensor) -> torch.Tensor:
    """Return, for each row, the first action whose cumulative probability passes its draw."""
    cumulative = probabilities.cumsum(dim=1)
    # Scaling by the total keeps rounding from selecting an action past the last allowed one.
    return (cumulative[:, :-1] <= draws[:, None] * cumulative[:, -1:]).sum(dim=1)
