"""Checks across keys. They need no torch, so bad input is answered at once."""

from launcher.config.env import SequenceConfig
from launcher.config.gflownet import SubTBConfig, TransformerConfig
from launcher.config.ppo import GymnasiumConfig, PPOConfig
from launcher.config.schema import Config
from launcher.errors import ConfigError
from launcher.units import counted


def check_config(config: Config) -> None:
    """Refuse what is wrong on any hardware."""
    schedule, env, algorithm, policy = config.schedule, config.env, config.algorithm, config.policy
    schedule.batch_plan(1)
    if schedule.n_trajectories is None and schedule.n_env_steps is None:
        raise ConfigError(
            "schedule.n_trajectories and schedule.n_env_steps are both null, so the run would "
            "never end. Set one of them."
        )
    reads_a_run = config.uses_trained_model or config.mode == "report"
    if reads_a_run and config.run is None:
        raise ConfigError(f"run: mode={config.mode} reads a run. Name its folder with run=DIR.")
    if config.run is not None and not reads_a_run:
        raise ConfigError(
            f"run: mode={config.mode} reads no run. Add mode=sample, mode=evaluate or "
            "mode=report, or continue the run with resume=DIR."
        )
    if config.hardware.device == "cpu" and config.hardware.backend == "nccl":
        raise ConfigError(
            "hardware.backend: nccl needs GPUs, but hardware.device is cpu. Use gloo."
        )
    check_algorithm(config)
    _check_roles(config)
    if (
        isinstance(algorithm, SubTBConfig)
        and algorithm.lamda == 1
        and algorithm.weighting == "geometric"
    ):
        raise ConfigError(
            "algorithm.lamda: the geometric weighting divides by 1 - lamda, so 1 is impossible. "
            "Use another value, or algorithm.weighting=geometric_within."
        )
    if isinstance(policy, TransformerConfig) and policy.hidden_dim % policy.n_heads:
        raise ConfigError(
            f"policy.n_heads: {policy.n_heads} does not divide policy.hidden_dim, which is "
            f"{policy.hidden_dim}. Change one of them."
        )
    if isinstance(env, SequenceConfig):
        _check_sequence(env)


def check_algorithm(config: Config) -> None:
    """Refuse an algorithm that does not go with the other sections."""
    if isinstance(config.algorithm, PPOConfig):
        _check_ppo(config, config.algorithm)
    elif isinstance(config.env, GymnasiumConfig):
        raise ConfigError(
            f"algorithm: {config.algorithm.name} trains a GFlowNet, which needs backward steps "
            "that a Gymnasium environment does not have. Add algorithm=ppo, or use another env."
        )


def _check_ppo(config: Config, ppo: PPOConfig) -> None:
    if config.replay.name != "none":
        raise ConfigError(
            f"replay: PPO learns from its newest episodes only, so it cannot use "
            f"replay={config.replay.name}. Use replay=none."
        )
    if config.engine == "fast":
        raise ConfigError("engine: fast trains GFlowNets, and not PPO. Use engine=auto.")
    for key in ("epsilon_range", "temperature_range"):
        if getattr(config.sync, key) is not None:
            raise ConfigError(
                f"sync.{key}: PPO must sample from its own policy. Remove the range, and explore "
                "with algorithm.entropy_coef."
            )
    if isinstance(config.env, GymnasiumConfig) and config.policy.name not in ("mlp", "custom"):
        raise ConfigError(
            f"policy: {config.policy.name} reads grid points and sequences, but not Gymnasium's "
            "observations. Use policy=mlp, or your own module."
        )
    if config.policy.name == "tabular" and ppo.normalize_observations:
        raise ConfigError(
            "algorithm.normalize_observations: policy=tabular reads the numbers of states, which "
            "cannot be standardised. Set it to false."
        )


def _check_roles(config: Config) -> None:
    sync, replay = config.sync, config.replay
    if replay.name == "none" and replay.num_remote_buffers:
        raise ConfigError(
            "replay.num_remote_buffers: there is no buffer for these ranks to serve. "
            "Add replay=fifo, replay=prioritized or replay=diverse."
        )
    if sync.score == "novelty" and replay.name == "none":
        raise ConfigError("sync.score: a replay buffer judges novelty. Add one, with replay=fifo.")
    for key in ("epsilon_range", "temperature_range"):
        span = getattr(sync, key)
        if span is not None and (len(span) != 2 or span[0] > span[1]):
            raise ConfigError(f"sync.{key}: {list(span)} is not a range. Write [low,high].")


def _check_sequence(env: SequenceConfig) -> None:
    if env.reward is None:
        if env.alphabet or env.lengths:
            raise ConfigError(
                "env.alphabet and env.lengths come from the table. Set them only with env.reward."
            )
    elif env.table is not None:
        raise ConfigError("env.reward and env.table both give the reward. Set one of them.")
    elif not (env.alphabet and env.lengths):
        raise ConfigError(
            "env.reward: with no table, say which strings exist. "
            "Set env.alphabet and env.lengths, such as ACGT and [8]."
        )


def count_roles(config: Config, world_size: int) -> tuple[int, int]:
    """Return the numbers of training ranks and of agents, or refuse a layout that has none."""
    if config.uses_trained_model:
        return world_size, 1
    buffers, sync = config.replay.num_remote_buffers, config.sync
    trainers = world_size - buffers
    if trainers < 1:
        raise ConfigError(
            f"replay.num_remote_buffers: {buffers} of {counted(world_size, 'rank')} leaves none "
            f"to train. Raise hardware.nproc_per_node to {buffers + 1}, or use fewer buffers."
        )
    if buffers > trainers:
        raise ConfigError(
            f"replay.num_remote_buffers: with {buffers} buffers for "
            f"{counted(trainers, 'training rank')}, a buffer would serve nobody. Use fewer buffers."
        )
    if config.replay.name != "none" and config.replay.capacity < (buffers or trainers):
        raise ConfigError(
            f"replay.capacity: {config.replay.capacity} is shared between {buffers or trainers} "
            "buffers, so one of them would hold nothing. Raise it."
        )
    if sync.name == "gradients":
        if sync.num_agent_groups not in (None, 1):
            raise ConfigError(
                f"sync.num_agent_groups: sync=gradients trains one model, not "
                f"{sync.num_agent_groups}. Use sync=average, selective or independent."
            )
        return trainers, 1
    agents = sync.num_agent_groups or trainers
    if not 2 <= agents <= trainers:
        raise ConfigError(
            f"sync.num_agent_groups: sync={sync.name} needs at least 2 agents and a trainer for "
            f"each, but there would be {counted(agents, 'agent')} on "
            f"{counted(trainers, 'training rank')}. Raise hardware.nproc_per_node, change "
            "sync.num_agent_groups, or use sync=gradients."
        )
    return trainers, agents


def check_batches(config: Config, world_size: int) -> list[str]:
    """Check every stage of the schedule against a number of ranks, and return any warnings."""
    if config.uses_trained_model:
        return []
    trainers, _ = count_roles(config, world_size)
    plan = config.schedule.batch_plan(trainers)
    budget = config.schedule.n_trajectories
    for stage in plan.stages:
        if stage.batch_size < trainers:
            buffers = world_size - trainers
            roles = f" ({world_size} ranks, {buffers} of them for replay)" if buffers else ""
            raise ConfigError(
                f"{stage.source} has batch size {stage.batch_size}, but there are {trainers} "
                f"training ranks{roles}. Raise it to at least {trainers}, or start fewer ranks."
            )

    warnings = []
    for stage, real in zip(plan.stages, plan.outline(budget), strict=True):
        if real.iterations == 0:
            beyond = budget is not None and stage.start >= budget
            cause = f"the budget is {budget:,}" if beyond else "the batch before it steps past it"
            warnings.append(f"{stage.source} is never reached: {cause}.")
        elif real.batch_size != stage.batch_size:
            warnings.append(
                f"{stage.source} has batch size {stage.batch_size}, but really samples "
                f"{real.batch_size} ({trainers} x {real.per_node_batch_size}), because "
                "schedule.remainder is drop."
            )
    return warnings
