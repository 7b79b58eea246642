"""Checks an environment by walking through it at random."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
import torch
from gfn.actions import Actions
from gfn.env import Env
from gfn.estimators import Estimator
from gfn.samplers import Sampler
from gfn.states import States

from launcher.envs.custom import problem_for
from launcher.envs.problem import Finals, Problem
from launcher.envs.torch_globals import seeded
from launcher.errors import ConfigError, LauncherError
from launcher.plugins import describe

_MOST_STEPS = 2_000  # unless the environment declares its own `max_steps`


def check_env(
    env: Env, n_trajectories: int = 100, policy: Estimator | None = None, seed: int = 0
) -> None:
    """Raise `ConfigError`, naming the state at fault, if a GFlowNet cannot train on `env`.

    It checks the masks, that backward steps undo forward ones, that trajectories end, and that
    rewards are finite. A continuous environment needs a forward `policy` to draw its actions.
    """
    if n_trajectories < 1:
        raise ConfigError(f"n_trajectories: {n_trajectories} checks nothing. Give at least 1.")
    check_problem(problem_for(env, type(env).__name__), n_trajectories, policy, seed)


def check_problem(problem: Problem, count: int, policy: Estimator | None, seed: int) -> None:
    if policy is None and not problem.n_actions:
        raise ConfigError(
            f"policy: {problem.description} is continuous, so there are no masks to draw its "
            "actions from. Pass its forward policy, as check_env(env, policy=...)."
        )
    with seeded(seed, problem.env.device), torch.no_grad():
        _Walk(problem, policy).run(count, seed)


class _Walk:
    def __init__(self, problem: Problem, policy: Estimator | None) -> None:
        self._problem, self._env, self._policy = problem, problem.env, policy
        self._limit = problem.max_steps or _MOST_STEPS

    def run(self, count: int, seed: int) -> None:
        problem = self._problem
        with self._calling("reset"):
            conditions = problem.draw_conditions(seed, np.arange(count))
            states = problem.given(conditions).start(count)
        walkers = np.arange(count)
        visited: list[set[bytes]] = [set() for _ in walkers]
        finals, finishers = [], []
        for _ in range(self._limit):
            rows = problem.encode(states).copy()
            for walker, row in zip(walkers, rows, strict=True):
                if row.tobytes() in visited[walker]:
                    self._fail(
                        f"a trajectory comes back to the state {row.tolist()}, so it may never "
                        "end. Mask the actions that change nothing or undo others."
                    )
                visited[walker].add(row.tobytes())
            self._require(
                ~states.is_sink_state,
                rows,
                "is equal to sf, which marks a trajectory that has ended. Choose another sf.",
            )
            # Half of the walkers stop only when they must, and so reach the far end of the space.
            actions = self._choose(states, rows, stubborn=torch.tensor(walkers % 2 == 0))
            ends = actions.is_exit.cpu().numpy()
            self._check_rewards(problem.given(conditions[walkers[ends]]), rows[ends])
            finals.append(rows[ends])
            finishers.append(walkers[ends])
            if ends.all():
                if problem.n_actions:
                    given = problem.given(conditions[np.concatenate(finishers)])
                    self._walk_back(given.decode(np.concatenate(finals)))
                return
            walkers, going = walkers[~ends], ~actions.is_exit
            states = self._step(states[going], actions[going], rows[~ends])
        self._fail(
            f"a trajectory has not ended after {self._limit:,} steps, at the state "
            f"{rows[~ends][0].tolist()}. Every path must come to a state that allows only the "
            "exit. If paths really are longer, give the environment a larger `max_steps`."
        )

    def _choose(self, states: States, rows: Finals, stubborn: torch.Tensor) -> Actions:
        problem = self._problem
        if problem.n_actions:
            allowed = self._masks(states, backward=False)
            self._require(
                allowed.any(dim=1), rows, "allows no action. Let its forward mask allow the exit."
            )
            if problem.stops_anywhere:
                self._require(
                    allowed[:, -1], rows, "cannot exit, although `stops_anywhere` is set."
                )
        if self._policy is not None:
            with self._calling("sampling from the policy"):
                sampler = Sampler(self._policy)
                actions = sampler.sample_actions(self._env, states, states.conditions)[0]
                valid = self._env.is_action_valid(states, actions)
            if not valid:
                self._fail("`is_action_valid` refuses an action of the policy. Make them agree.")
            return actions
        weights = allowed.cpu().double()
        weights[stubborn & allowed[:, :-1].any(dim=1).cpu(), -1] = 0
        return problem.actions(weights.multinomial(1)[:, 0])

    def _step(self, states: States, actions: Actions, rows: Finals) -> States:
        with self._calling("step"):
            children = self._env._step(states, actions)
        reached = self._problem.encode(children)
        if self._problem.n_actions:
            self._require(
                _of(self._masks(children, backward=True), self._problem.choices(actions)),
                reached,
                "is reached by action {action}, which its backward mask forbids. Allow it there.",
                actions,
            )
        with self._calling("backward_step"):
            back = self._problem.encode(self._env.backward_step(children.clone(), actions))
        self._require(
            _same(back, rows),
            rows,
            "is not where backward_step returns to, after step has taken action {action} from it. "
            "Make backward_step undo step.",
            actions,
        )
        return children

    def _walk_back(self, states: States) -> None:
        """Follow the backward masks, which may allow what no forward walk would come across."""
        origins = self._problem.encode(states).copy()
        for _ in range(self._limit):
            inner = ~states.is_initial_state
            if not inner.any():
                return
            states, origins = self._step_back(states[inner]), origins[inner.cpu().numpy()]
        self._fail(
            f"going back from the state {origins[0].tolist()} does not lead to s0, but on to "
            f"{self._problem.encode(states)[0].tolist()}. Let the backward mask allow only "
            "parents that can be reached."
        )

    def _step_back(self, states: States) -> States:
        problem = self._problem
        rows, allowed = problem.encode(states).copy(), self._masks(states, backward=True)
        self._require(
            allowed.any(dim=1),
            rows,
            "is not s0, but has no parent. Correct its backward mask, or that of its children.",
        )
        if problem.is_tree:
            self._require(
                allowed.sum(dim=1) == 1, rows, "has several parents, although `is_tree` is set."
            )
        choices = allowed.cpu().double().multinomial(1)[:, 0]
        actions = problem.actions(choices)
        message = (
            "allows the backward action {action}, but no state leads to it by that action. "
            "Forbid it in the backward mask."
        )
        with self._calling("a backward action that the mask allows"):
            parents = self._env.backward_step(states.clone(), actions)
            parents.conditions = states.conditions
            self._require(~parents.is_sink_state, rows, message, actions)
            self._require(_of(self._masks(parents, False), choices), rows, message, actions)
            again = problem.encode(self._env._step(parents, actions))
        self._require(_same(again, rows), rows, message, actions)
        return parents

    def _masks(self, states: States, backward: bool) -> torch.Tensor:
        name = "backward_masks" if backward else "forward_masks"
        with self._calling(name):
            masks = self._problem.allowed(states, backward)
        shape = (len(states), self._problem.n_actions - backward)
        if masks.shape != shape or masks.dtype != torch.bool:
            self._fail(
                f"{name} is {masks.dtype} of shape {tuple(masks.shape)}. It must be torch.bool of "
                f"shape {shape}: a column for each action, the exit in the forward mask only."
            )
        return masks

    def _check_rewards(self, problem: Problem, finals: Finals) -> None:
        try:
            problem.log_rewards(finals)
        except LauncherError as error:
            raise ConfigError(str(error)) from error

    def _require(
        self, holds: Any, rows: Finals, fault: str, actions: Actions | None = None
    ) -> None:
        if not holds.all():
            row = holds.tolist().index(False)
            action = None if actions is None else self._problem.choices(actions)[row].tolist()
            self._fail(f"the state {rows[row].tolist()} {fault.format(action=action)}")

    def _fail(self, fault: str) -> NoReturn:
        raise ConfigError(f"env: in {self._problem.description}, {fault}")

    @contextmanager
    def _calling(self, what: str) -> Iterator[None]:
        try:
            yield
        except LauncherError:
            raise
        except Exception as error:
            raise ConfigError(
                f"env: in {self._problem.description}, {what} failed: {describe(error)}"
            ) from error


def _of(masks: torch.Tensor, choices: torch.Tensor) -> torch.Tensor:
    return masks.gather(1, choices.to(masks.device)[:, None])[:, 0]


def _same(rows: Finals, others: Finals) -> Any:
    if rows.shape != others.shape:
        return np.zeros(len(others), bool)
    # Adding a step to a float and taking it away again leaves a rounding error.
    close = np.isclose(rows, others, atol=1e-4) if rows.dtype.kind == "f" else rows == others
    return close.all(axis=1)
