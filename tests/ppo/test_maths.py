"""Advantages, the loss, normalisers and minibatches, against values worked by hand."""

import math

import numpy as np
import pytest
from scipy import stats

from launcher.config.ppo import PPOConfig
from launcher.ppo.advantage import gae, returns_so_far
from launcher.ppo.distributions import Categorical, Gaussian
from launcher.ppo.loss import METRICS, ppo_loss
from launcher.ppo.minibatches import deal
from launcher.ppo.moments import Moments
from launcher.ppo.policy import masked

# The same two steps twice, terminated and then truncated, and a truncated episode of one step.
EPISODES = {
    "rewards": np.array([1.0, 2.0, 1.0, 2.0, 3.0]),
    "values": np.array([4.0, 6.0, 4.0, 6.0, 1.0]),
    "lengths": np.array([2, 2, 1]),
    "terminated": np.array([True, False, False]),
    "last_values": np.array([10.0, 10.0, -5.0]),
}


def test_gae_bootstraps_a_truncated_episode_and_not_a_terminated_one():
    # Terminated: deltas 1 + 0.9 * 6 - 4 = 2.4 and 2 - 6 = -4, so 2.4 + 0.45 * -4 = 0.6.
    # Truncated: the last delta is 2 + 0.9 * 10 - 6 = 5, so 2.4 + 0.45 * 5 = 4.65.
    # One step: 3 + 0.9 * -5 - 1 = -2.5.
    assert gae(**EPISODES, gamma=0.9, gae_lambda=0.5) == pytest.approx([0.6, -4, 4.65, 5, -2.5])


def test_gae_with_lambda_one_is_the_discounted_return_less_the_value():
    returns = np.array([1 + 0.5 * 2, 2, 1 + 0.5 * 2 + 0.25 * 10, 2 + 0.5 * 10, 3 - 0.5 * 5])
    assert gae(**EPISODES, gamma=0.5, gae_lambda=1.0) == pytest.approx(returns - EPISODES["values"])


def test_running_returns_start_again_with_each_episode():
    so_far = returns_so_far(np.array([4.0, 2.0, 1.0, 8.0, 1.0]), np.array([3, 2]), 0.5)
    assert so_far.tolist() == [4, 4, 3, 8, 5]


def loss_of(rows, count=5):
    steps = {
        "log_probs": np.log([0.3, 0.3, 0.1, 0.1, 0.22]),  # ratios 1.5, 1.5, 0.5, 0.5 and 1.1
        "old_log_probs": np.log(np.full(5, 0.2)),
        "advantages": np.array([2.0, -2.0, 2.0, -2.0, 1.0]),
        "values": np.array([1.0, 2.0, 3.0, 4.0, 5.0]),
        "targets": np.array([0.0, 2.0, 5.0, 4.0, 5.0]),
        "entropies": np.array([0.5, 0.5, 1.0, 1.0, 2.0]),
    }
    config = PPOConfig(clip_range=0.2, value_coef=0.5, entropy_coef=0.1)
    return ppo_loss(config, count=count, **{name: each[rows] for name, each in steps.items()})


def test_the_loss_clips_only_where_that_lowers_the_gain():
    loss = loss_of(slice(None))
    # Gains: 1.2 * 2 (clipped), 1.5 * -2, 0.5 * 2, 0.8 * -2 (clipped) and 1.1, which sum to -0.1.
    assert dict(zip(METRICS, loss.metrics, strict=True)) == pytest.approx(
        {
            "train/policy_loss": 0.02,
            "train/value_loss": (1 + 4) / 5,
            "train/entropy": 1.0,
            "train/loss": 0.02 + 0.5 * 1.0 - 0.1 * 1.0,
            "train/kl": (0.1 - math.log(1.5 * 1.5 * 0.5 * 0.5 * 1.1)) / 5,
            "train/clip_fraction": 0.8,
        }
    )
    assert loss.by_log_prob == pytest.approx([0, 0.6, -0.2, 0, -0.22])
    assert loss.by_value == pytest.approx([0.2, 0, -0.4, 0, 0])
    assert loss.by_entropy == pytest.approx(-0.02)


def test_uneven_shares_of_a_minibatch_sum_to_its_loss():
    shares = [loss_of(rows).metrics for rows in (slice(0, 1), slice(1, 1), slice(1, 5))]
    assert sum(shares) == pytest.approx(loss_of(slice(None)).metrics)


def test_moments_merged_from_ranks_and_iterations_are_those_of_all_the_rows():
    rows = np.random.default_rng(0).normal([0, 1e3], [1, 0.5], (100, 2))
    moments = Moments(2)
    for first, second in (np.split(rows[:30], [4]), np.split(rows[30:], [0])):
        moments.update(moments.sums(first) + moments.sums(second))
    assert moments.count.item() == 100
    np.testing.assert_allclose(moments.standardise(rows), stats.zscore(rows), atol=1e-6)


def test_a_feature_that_was_constant_cannot_swamp_the_others():
    moments = Moments(1)
    moments.update(moments.sums(np.full((5, 1), 3.0)))
    assert moments.standardise(np.array([[3.0], [4.0], [2.0]]))[:, 0].tolist() == [0, 10, -10]


def test_ranks_deal_the_minibatches_of_one_rank_between_them():
    whole = list(deal(key=1, total=23, own=range(23), size=5))
    assert sorted(count for _, count in whole) == [4, 4, 5, 5, 5]
    assert sorted(np.concatenate([rows for rows, _ in whole])) == list(range(23))
    assert whole[0][0].tolist() != next(deal(2, 23, range(23), 5))[0].tolist()

    shares = [range(1), range(1, 15), range(15, 23)]
    dealt = [[rows + own.start for rows, _ in deal(1, 23, own, 5)] for own in shares]
    assert [len(rows) for rows in dealt[0]].count(0) == 4
    for (rows, _), *parts in zip(whole, *dealt, strict=True):
        assert sorted(np.concatenate(parts)) == sorted(rows)


@pytest.mark.parametrize(("temperature", "weights"), [(1, [1, 0, 2, 3, 0]), (0.5, [1, 0, 4, 9, 0])])
def test_discrete_actions_follow_their_tempered_probabilities(temperature, weights):
    count, distribution = 840, Categorical()
    logits = masked(np.log([[1.0, 9, 2, 3, 9]] * count), np.array([weights] * count) > 0)
    actions = distribution.sample(logits, (np.arange(count) + 0.5) / count, temperature)
    expected = np.array(weights) / sum(weights)
    assert np.bincount(actions, minlength=5) / count == pytest.approx(expected)
    found = distribution.likelihood(logits, actions, temperature)
    assert np.exp(found.log_probs) == pytest.approx(expected[actions])
    assert found.entropies == pytest.approx(stats.entropy(expected))


def test_continuous_actions_are_independent_normals():
    distribution = Gaussian(2, math.log(0.5))
    noise = distribution.noise(3, np.arange(50), np.arange(40)).reshape(-1, 2)
    means = np.full_like(noise, 7.0)
    actions = distribution.sample(means, noise, temperature=4.0)
    assert len(np.unique(noise)) == noise.size
    assert stats.kstest(actions.ravel(), stats.norm(7, 1).cdf).pvalue > 0.01
    assert abs(np.corrcoef(actions.T)[0, 1]) < 0.07
    log_probs = distribution.likelihood(means, actions, 4.0).log_probs
    assert log_probs == pytest.approx(stats.norm(7, 1).logpdf(actions).sum(axis=1), abs=1e-6)
