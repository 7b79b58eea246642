"""Our PPO beside Stable-Baselines3's, on CartPole and one core.

    python benchmarks/ppo_speed.py [--seeds 5] [--steps 25000] [--clock cpu]

Both take their settings from `+experiment=cartpole`, and run in turns, seed by seed. Our batches
count episodes, so Stable-Baselines3 is given the mean steps per iteration of our run before it.
Each trains for `--steps`, or on until its deterministic policy returns 475 on the same resets.
The clock stands during set-up and evaluation.

The first call installs Stable-Baselines3 into .venv-sb3, which borrows every other package.
"""

import argparse
import os
import subprocess
import sys
import sysconfig
import time
import venv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from harness import CORES, ROOT, config_of, print_table, trainer_of

if TYPE_CHECKING:
    from launcher.training.trainer import Trainer

REQUIREMENT = "stable-baselines3==2.9.2"
FOLDER = ROOT / ".venv-sb3"
SOLVED = 475


@dataclass
class Run:
    clock: Callable[[], float]
    least_steps: int
    seconds: float = 0.0
    steps: int = 0
    iterations: int = 0
    solved_after: float = float("inf")  # seconds
    _started: float = 0.0

    def start(self) -> None:
        self._started = self.clock()

    def lap(self, steps: int, evaluate: Callable[[], float]) -> bool:
        """Record an iteration that ends at `steps`, and say whether another is wanted."""
        self.seconds += self.clock() - self._started
        self.steps, self.iterations = steps, self.iterations + 1
        if self.solved_after > self.seconds and evaluate() >= SOLVED:
            self.solved_after = self.seconds
        self.start()
        return steps < self.least_steps or self.solved_after > self.seconds

    @property
    def rate(self) -> float:
        return self.steps / self.seconds


def run_ours(trainer: "Trainer", run: Run) -> None:
    task = trainer.task
    run.start()
    while not trainer.done:
        trainer.iterate(None, False)
        if not run.lap(trainer.progress.env_steps, lambda: task.evaluate(None)["eval/return"]):
            break


def run_theirs(config: Any, run: Run, steps_per_iteration: float) -> None:
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.vec_env import VecNormalize

    ppo, copies, budget = config.algorithm, config.schedule.batch_size, config.schedule.n_env_steps
    env = make_vec_env(config.env.id, copies, config.seed)
    if ppo.normalize_rewards:
        env = VecNormalize(env, norm_obs=False, gamma=ppo.gamma)
    minibatches = max(1, round(steps_per_iteration / ppo.minibatch_size))
    model = PPO(
        "MlpPolicy",  # an actor and a critic that share nothing, with tanh
        env,
        policy_kwargs={"net_arch": [config.policy.hidden_dim] * config.policy.n_layers},
        learning_rate=lambda _: ppo.lr * (1 - run.steps / budget),
        n_steps=minibatches * ppo.minibatch_size // copies,
        batch_size=ppo.minibatch_size,
        n_epochs=ppo.epochs,
        gamma=ppo.gamma,
        gae_lambda=ppo.gae_lambda,
        clip_range=ppo.clip_range,
        ent_coef=ppo.entropy_coef,
        vf_coef=ppo.value_coef,
        max_grad_norm=ppo.grad_clip,
        seed=config.seed,
        device="cpu",
    )
    # With a logger of its own, `learn` does not make a folder for one at each call.
    model.set_logger(Logger(None, []))
    run.start()
    while run.steps < budget:
        model.learn(1, reset_num_timesteps=False)  # rounded up to one iteration
        if not run.lap(model.num_timesteps, lambda: their_return(config, model)):
            break


def their_return(config: Any, model: Any) -> float:
    import numpy as np

    from launcher.envs.gym_pool import GymPool
    from launcher.ppo.rollout import Draw
    from launcher.rng import Stream

    count, total = config.eval.n_episodes, 0.0
    pool, rows = GymPool(config.env, np.float32), np.arange(count)
    observations = pool.reset(Draw(config.seed, Stream.EVALUATION).reset_seeds(range(count)))
    while len(rows):
        actions, _ = model.predict(observations, deterministic=True)
        observations, rewards, terminated, truncated = pool.step(rows, actions)
        total += rewards.sum()
        running = ~(terminated | truncated)
        rows, observations = rows[running], observations[running]
    return total / count


def compare(seeds: int, steps: int, clock: Callable[[], float]) -> None:
    pairs = []
    for seed in range(seeds):
        config = config_of("+experiment=cartpole", f"seed={seed}")
        ours, theirs = Run(clock, steps), Run(clock, steps)
        with trainer_of(config) as trainer:
            run_ours(trainer, ours)
            run_theirs(config, theirs, ours.steps / ours.iterations)
        pairs.append((ours, theirs))
        for name, run in (("ours", ours), ("theirs", theirs)):
            print(
                f"seed {seed}, {name}: {run.rate:,.0f} steps/s, {SOLVED} after "
                f"{run.solved_after:.2f} s, {run.steps / run.iterations:,.0f} steps an iteration",
                flush=True,
            )

    rates = [median(run.rate for run in side) for side in zip(*pairs, strict=True)]
    times = [median(run.solved_after for run in side) for side in zip(*pairs, strict=True)]
    faster = median(ours.rate / theirs.rate for ours, theirs in pairs)
    sooner = median(theirs.solved_after / ours.solved_after for ours, theirs in pairs)
    rows = [
        ["Environment steps a second", *(f"{rate:,.0f}" for rate in rates), f"{faster:.1f}x"],
        [f"Seconds to a return of {SOLVED}", *(f"{t:.1f}" for t in times), f"{sooner:.1f}x"],
    ]
    print_table(["CartPole", "Ours", "Stable-Baselines3", "Median ratio"], rows)


def separate_python() -> Path:
    """Return an interpreter that has Stable-Baselines3 on top of this one's packages."""
    python, stamp = FOLDER / "bin" / "python", FOLDER / ".installed"
    packages = sysconfig.get_path("purelib")
    if not stamp.exists() or stamp.read_text() != f"{REQUIREMENT} {packages}":
        venv.create(FOLDER, clear=True, symlinks=True)
        (own,) = FOLDER.glob("lib/python*/site-packages")
        # A plain path would not run the .pth files there, which an editable install needs.
        (own / "borrowed.pth").write_text(f"import site; site.addsitedir({packages!r})\n")
        install = ["install", "--quiet", "--no-deps", "--ignore-installed", REQUIREMENT]
        subprocess.run([python, "-m", "pip", *install], check=True)
        stamp.write_text(f"{REQUIREMENT} {packages}")
    return python


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=25_000)
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall")
    options = parser.parse_args()

    if Path(sys.prefix).resolve() != FOLDER:
        python = separate_python()
        os.execv(python, [python, __file__, *sys.argv[1:]])
    os.sched_setaffinity(0, CORES[-1:])
    clock = time.perf_counter if options.clock == "wall" else time.process_time
    compare(options.seeds, options.steps, clock)


if __name__ == "__main__":
    main()
