"""PPO's loss on some of a minibatch's steps, with its derivatives."""

from typing import NamedTuple

import numpy as np

from launcher.config.ppo import PPOConfig
from launcher.ppo.distributions import Floats

METRICS = (
    "train/loss",
    "train/policy_loss",
    "train/value_loss",
    "train/entropy",
    "train/kl",
    "train/clip_fraction",
)


class Loss(NamedTuple):
    metrics: Floats  # these steps' share of each of `METRICS`
    by_log_prob: Floats  # [n]
    by_value: Floats  # [n]
    by_entropy: float


def ppo_loss(
    config: PPOConfig,
    log_probs: Floats,
    entropies: Floats,
    values: Floats,
    old_log_probs: Floats,
    advantages: Floats,
    targets: Floats,
    count: int,
) -> Loss:
    """Divide by `count`, the whole minibatch's steps, so that all shares sum to its mean."""
    log_ratios = log_probs - old_log_probs
    ratios = np.exp(log_ratios)
    clipped = np.minimum(np.maximum(ratios, 1 - config.clip_range), 1 + config.clip_range)
    gains, clipped_gains = ratios * advantages, clipped * advantages
    errors = values - targets

    policy_loss = -np.minimum(gains, clipped_gains).sum()
    value_loss = np.square(errors).sum()
    entropy = entropies.sum()
    loss = policy_loss + config.value_coef * value_loss - config.entropy_coef * entropy
    kl = (ratios - 1 - log_ratios).sum()  # unbiased for KL(old, new), and never negative
    outside = np.count_nonzero(clipped != ratios)

    return Loss(
        metrics=np.array([loss, policy_loss, value_loss, entropy, kl, outside]) / count,
        # d ratio / d log_prob is the ratio itself. Where the clipped gain is less, it is constant.
        by_log_prob=np.where(gains <= clipped_gains, gains, 0.0) / -count,
        by_value=errors * (2 * config.value_coef / count),
        by_entropy=-config.entropy_coef / count,
    )
