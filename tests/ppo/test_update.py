"""The task's gradients, against autograd on a textbook PPO written with torch.distributions."""

import copy

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Independent, Normal

from support.ppo import CARTPOLE, CORRIDOR, DRIFT, GRID, NORMALISED, collect, task_of

GAMMA, LAMBDA, CLIP, VALUE, ENTROPY = 0.99, 0.95, 0.2, 0.5, 0.01


def distribution_of(model, observations, allowed):
    outputs = model.actor(torch.tensor(observations))
    if hasattr(model.distribution, "log_std"):
        return Independent(Normal(outputs, model.distribution.log_std.exp()), 1)
    if allowed.size:
        outputs = outputs.masked_fill(~torch.tensor(allowed), -torch.inf)
    return Categorical(logits=outputs)


@torch.no_grad()
def textbook_advantages(model, episodes, rewards):
    values = model.critic(torch.tensor(episodes.observations))[:, 0]
    last_values = model.critic(torch.tensor(episodes.last_observations))[:, 0]
    advantages, t = torch.zeros_like(values), len(values)
    for episode in reversed(range(len(episodes.lengths))):
        following, advantage = 0 if episodes.terminated[episode] else last_values[episode], 0
        for _ in range(episodes.lengths[episode]):
            t -= 1
            advantage = rewards[t] + GAMMA * following - values[t] + GAMMA * LAMBDA * advantage
            advantages[t], following = advantage, values[t]
    return advantages, advantages + values


def textbook_loss(old, new, episodes, rewards, inputs):
    advantages, targets = textbook_advantages(old, episodes, rewards)
    explained = 1 - advantages.var() / targets.var()
    advantages = (advantages - advantages.mean()) / advantages.std(correction=0)
    actions = torch.tensor(episodes.actions)
    before = distribution_of(old, episodes.observations, episodes.allowed).log_prob(actions)
    policy = distribution_of(new, inputs, episodes.allowed)
    ratios = (policy.log_prob(actions) - before.detach()).exp()
    gains = torch.minimum(ratios * advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * advantages)
    errors = new.critic(torch.tensor(inputs))[:, 0] - targets
    loss = -gains.mean() + VALUE * errors.square().mean() - ENTROPY * policy.entropy().mean()
    return loss, explained.item()


def normalised(episodes):
    so_far = []
    for rewards in np.split(episodes.rewards, np.cumsum(episodes.lengths)[:-1]):
        total = 0
        so_far += [total := GAMMA * total + reward for reward in rewards]
    observations = episodes.observations
    return episodes.rewards / np.std(so_far), (
        observations - observations.mean(0)
    ) / observations.std(0)


@pytest.mark.parametrize(
    "overrides",
    [
        (*CARTPOLE, "policy.activation=tanh"),
        (*CARTPOLE, "policy.activation=elu"),
        (*CORRIDOR, "policy.n_layers=3"),
        (*DRIFT, "policy.activation=tanh"),
        (*CARTPOLE, *NORMALISED),
        (*GRID, "policy.n_layers=1"),
    ],
    ids=["tanh", "autograd", "relu", "continuous", "normalised", "masked"],
)
def test_the_gradient_is_that_of_the_textbook_loss(overrides):
    with task_of(*overrides) as task:
        batch = collect(task, range(5, 17))
        episodes, old = batch.episodes, copy.deepcopy(task.model)
        update = next(task.updates(batch))
        task.parameters.values += 0.15 * torch.randn_like(task.parameters.values)
        new = copy.deepcopy(task.model)
        new.zero_grad()
        metrics = dict(zip(task.metric_names, task.accumulate(update, None, 1), strict=True))

        plain = episodes.rewards, episodes.observations
        scaled = normalised(episodes) if NORMALISED[0] in overrides else plain
        loss, explained = textbook_loss(old, new, episodes, *scaled)
        loss.backward()

    assert 0 < metrics["train/clip_fraction"] < 1
    assert episodes.terminated.any() and (overrides[0] == GRID[0] or not episodes.terminated.all())
    assert metrics["train/loss"] == pytest.approx(loss.item(), rel=1e-5)
    assert metrics["train/return"] == pytest.approx(episodes.rewards.sum() / 12)
    assert task.report(False)["train/explained_variance"] == pytest.approx(explained, rel=1e-5)
    for ours, theirs in zip(task.model.parameters(), new.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-4, atol=1e-6)


def test_each_epoch_visits_every_step_once_in_an_order_of_its_own():
    with task_of(*CORRIDOR, "algorithm.epochs=3", "algorithm.minibatch_size=8") as task:
        batch = collect(task, range(7))
        updates = list(task.updates(batch))
    assert len(updates) == 3 * -(-batch.env_steps // 8)
    orders = np.concatenate([update.rows for update in updates]).reshape(3, -1)
    assert (np.sort(orders) == np.arange(batch.env_steps)).all()
    assert len({tuple(order) for order in orders}) == 3


def test_bf16_lowers_the_networks_only():
    gradients, seen = {}, set()
    for precision in ("fp32", "bf16"):
        with task_of(*CARTPOLE, f"hardware.precision={precision}") as task:
            task.model.actor.trunk.register_forward_hook(lambda _, x, y: seen.add(y.dtype))
            task.accumulate(next(task.updates(collect(task, range(4)))), None, None)
            gradients[precision] = task.parameters.gradients
    assert seen == {torch.bfloat16}
    assert gradients["bf16"].dtype == torch.float32
    assert torch.cosine_similarity(*gradients.values(), dim=0) > 0.99
