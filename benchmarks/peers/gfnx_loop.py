"""Trajectory balance on gfnx's hypergrid, jitted whole. Arguments: ndim, height, batch size."""

import sys
from functools import partial
from typing import Any

import gfnx
import jax
import jax.numpy as jnp
import optax
from gfnx.reward.hypergrid import GeneralHypergridRewardModule
from gfnx.utils.rollout import forward_rollout, forward_trajectory_log_probs
from serve import serve

NDIM, HEIGHT, BATCH = map(int, sys.argv[1:])
WIDTH = 256

env = gfnx.HypergridEnvironment(GeneralHypergridRewardModule(R0=0.1), dim=NDIM, side=HEIGHT)
env_params = env.init(jax.random.PRNGKey(0))


def layer(seed: int, inputs: int, outputs: int) -> tuple[jax.Array, ...]:
    """Initialised as torch initialises a linear layer."""
    keys, bound = jax.random.split(jax.random.PRNGKey(seed)), inputs**-0.5
    shapes = ((inputs, outputs), (outputs,))
    return tuple(
        jax.random.uniform(key, shape, minval=-bound, maxval=bound)
        for key, shape in zip(keys, shapes, strict=True)
    )


def logits(layers: Any, x: jax.Array) -> dict[str, jax.Array]:
    for weight, bias in layers[:-1]:
        x = jax.nn.relu(x @ weight + bias)
    x = x @ layers[-1][0] + layers[-1][1]
    return {"forward_logits": x[..., : NDIM + 1], "backward_logits": x[..., NDIM + 1 :]}


def policy(key: jax.Array, observations: jax.Array, layers: Any) -> tuple[jax.Array, Any]:
    outputs = logits(layers, observations)
    return outputs["forward_logits"], outputs


def loss(params: Any, key: jax.Array, reuse: bool) -> tuple[jax.Array, jax.Array]:
    layers = params["layers"] if reuse else jax.lax.stop_gradient(params["layers"])
    batch, totals = forward_rollout(key, BATCH, policy, layers, env, env_params)
    if not reuse:
        batch = batch.replace(info=logits(params["layers"], batch.obs))
    log_pf, log_pb = forward_trajectory_log_probs(env, batch, env_params)
    residuals = params["log_z"] + log_pf - log_pb - totals["log_gfn_reward"]
    return jnp.mean(residuals**2), totals["trajectory_length"].mean()


sizes = [(NDIM * HEIGHT, WIDTH), (WIDTH, WIDTH), (WIDTH, 2 * NDIM + 1)]
first = {"layers": [layer(n, *size) for n, size in enumerate(sizes)], "log_z": jnp.zeros(())}
rates = {"layers": optax.adam(1e-3), "log_z": optax.adam(0.1)}
optimizer = optax.multi_transform(rates, {name: name for name in rates})
state = (first, optimizer.init(first), jax.random.PRNGKey(1))


@partial(jax.jit, static_argnames="reuse", donate_argnums=0)
def run(state: Any, iterations: int, reuse: bool) -> tuple[Any, jax.Array]:
    def step(_: int, carry: Any) -> Any:
        (params, moments, key), lengths = carry
        key, draw = jax.random.split(key)
        gradients, length = jax.grad(loss, has_aux=True)(params, draw, reuse)
        updates, moments = optimizer.update(gradients, moments)
        return (optax.apply_updates(params, updates), moments, key), lengths + length

    return jax.lax.fori_loop(0, iterations, step, (state, jnp.zeros(())))


def train(iterations: int, reuse: bool) -> float:
    global state
    state, lengths = run(state, iterations, reuse)
    return float(lengths) / iterations


serve(
    {
        "one batched pass for the loss": partial(train, reuse=False),
        "differentiating through the rollout": partial(train, reuse=True),
    }
)
