"""The whole config. These dataclasses hold every default; the files in conf/ hold departures."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from launcher.batching.plan import BatchPlan, Remainder
from launcher.batching.steps import Stage, parse_steps, steps_as_text
from launcher.config.env import HyperGridConfig, ProblemConfig
from launcher.config.gflownet import BalanceConfig, Decay, LossConfig, MLPConfig, PolicyConfig
from launcher.config.options import option
from launcher.config.ppo import GymnasiumConfig, PPOConfig
from launcher.config.roles import ReplayConfig, SyncConfig
from launcher.units import parse_bytes

EnvConfig = ProblemConfig | GymnasiumConfig
AlgorithmConfig = LossConfig | PPOConfig


def _memory_size(value: object) -> str:
    parse_bytes(value)
    return str(value)


@dataclass(frozen=True)
class ScheduleConfig:
    n_trajectories: int | None = option(32_000, "Budget in trajectories.", at_least=1)
    n_env_steps: int | None = option(None, "Budget in environment steps.", at_least=1)
    batch_size: int = option(16, "The global batch, over all trainers.", at_least=1)
    steps: str | None = option(
        None,
        'THRESHOLD:BATCH pairs, such as "0:16 10K:64". They take precedence over `batch_size`.',
        parse=steps_as_text,
    )
    seq_length: int | None = option(
        None, "When set, the thresholds count tokens, this many to a trajectory.", at_least=1
    )
    remainder: Remainder = option(
        "spread", "Whether the first trainers take what an uneven batch leaves over."
    )
    lr_decay: Decay = option("cosine", "How the learning rates fall to 0 over the budget.")

    def batch_plan(self, num_training_ranks: int) -> BatchPlan:
        if self.steps is None:
            stages: tuple[Stage, ...] = (Stage(0, self.batch_size, "schedule.batch_size: the run"),)
        else:
            stages = parse_steps(self.steps, self.seq_length)
        return BatchPlan(stages, num_training_ranks, self.remainder)


@dataclass(frozen=True)
class HardwareConfig:
    device: Literal["auto", "cpu", "cuda", "rocm"] = option("auto", "auto: GPUs if there are any.")
    device_name: str | None = option(None, "Text that the GPU's name must contain.")
    backend: Literal["auto", "gloo", "nccl"] = option("auto", "auto: NCCL on GPUs, else gloo.")
    nproc_per_node: int | Literal["auto"] = option(
        "auto",
        "Ranks started on each node, buffer ranks included. auto: a trainer for each GPU, or 1.",
        at_least=1,
    )
    nnodes: int = option(1, "Machines that the job spans.", at_least=1)
    micro_batch_size: int | Literal["auto"] | None = option(
        None, "Trajectories that a rank handles at once. null: its whole share.", at_least=1
    )
    memory_limit: str | None = option(
        None,
        "What `micro_batch_size=auto` may use on each rank, such as 2GiB. null: its share of the "
        "device or container.",
        parse=_memory_size,
    )
    precision: Literal["fp32", "fp64", "bf16"] = option("fp32", "bf16 lowers the networks only.")
    threads: int | None = option(None, "For each rank. null: its share of the cores.", at_least=1)
    max_restarts: int = option(0, "Restarts of a failed job from its checkpoint.", at_least=0)
    timeout: float = option(1800.0, "Seconds without progress that count as a hang.", above=0)

    @property
    def fixed_micro_batch_size(self) -> int | None:
        """The size until the finder has run, and in a job that does not run it."""
        return None if self.micro_batch_size == "auto" else self.micro_batch_size


@dataclass(frozen=True)
class ClusterConfig:
    name: Literal["local", "slurm"] = option("local", "Where jobs run.")


@dataclass(frozen=True)
class LogConfig:
    every: int = option(25, "Iterations between rows of metrics.", at_least=1)
    report: bool = option(True, "Write report.html when the job ends.")


@dataclass(frozen=True)
class EvalConfig:
    every: int = option(200, "Iterations between evaluations.", at_least=1)
    max_states: int = option(
        2_000_000, "Largest space that is evaluated exactly. Larger ones are sampled.", at_least=0
    )
    n_samples: int = option(1000, "Trajectories behind a sampled estimate.", at_least=1)
    n_episodes: int = option(20, "Episodes behind PPO's `eval/return`.", at_least=20)


@dataclass(frozen=True)
class CheckpointConfig:
    every: int = option(1000, "Iterations between checkpoints.", at_least=1)
    seconds: float | None = option(600.0, "Longest time between checkpoints.", above=0)
    keep: int = option(3, "Checkpoints kept.", at_least=1)


@dataclass(frozen=True)
class WandbConfig:
    mode: Literal["auto", "online", "offline", "disabled"] = option(
        "auto", "auto: online if there is a key, else offline."
    )
    project: str = option("gfn-launcher", "The wandb project.")
    entity: str | None = option(None, "The wandb user or team.")
    name: str | None = option(None, "The run's name. null: made from its overrides.")
    tags: tuple[str, ...] = option((), "The run's tags.")
    checkpoints: bool = option(False, "Log checkpoints as artifacts.")


@dataclass(frozen=True)
class SampleConfig:
    n: int = option(10_000, "Objects to draw.", at_least=1)
    temperature: float = option(1.0, "Divides the logits while drawing.", above=0)
    top_k: int = option(100, "Best distinct objects to list in top.csv.", at_least=0)
    shard_size: int | None = option(
        None, "Rows in each Parquet file. null: the task's own choice.", at_least=1
    )


@dataclass(frozen=True)
class SweepConfig:
    metric: str | None = option(
        None, "What a job returns to the sweeper. null: eval/l1, eval/return or train/loss."
    )
    goal: Literal["minimize", "maximize"] | None = option(
        None, "Which end of the metric is best. null: judged by its name."
    )


@dataclass(frozen=True)
class Config:
    mode: Literal["train", "plan", "sample", "evaluate", "report"] = option("train", "The job.")
    seed: int = option(0, "Keys every random draw.", at_least=0)
    engine: Literal["auto", "torchgfn", "fast"] = option(
        "auto", "What samples and differentiates a GFlowNet. auto: fast wherever it applies."
    )
    fast_path: Literal["auto", "compiled", "tensor"] = option(
        "auto", "The fast engine's path. auto: compiled for a ReLU MLP on a CPU, else tensor."
    )
    resume: Path | None = option(None, "Folder of a job to continue, from its saved config.")
    run: Path | None = option(None, "Folder that `sample`, `evaluate` and `report` read.")
    profile: bool = option(False, "Write a torch profiler trace of a few iterations.")
    plugin_path: tuple[Path, ...] = option(
        (), "Folders that a `_target_` is imported from. --config-dir joins them."
    )
    env: EnvConfig = field(default_factory=HyperGridConfig)
    algorithm: AlgorithmConfig = field(default_factory=BalanceConfig)
    policy: PolicyConfig = field(default_factory=MLPConfig)
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)
    hardware: HardwareConfig = field(default_factory=HardwareConfig)
    cluster: ClusterConfig = field(default_factory=ClusterConfig)
    sync: SyncConfig = field(default_factory=SyncConfig)
    replay: ReplayConfig = field(default_factory=ReplayConfig)
    log: LogConfig = field(default_factory=LogConfig)
    eval: EvalConfig = field(default_factory=EvalConfig)
    checkpoint: CheckpointConfig = field(default_factory=CheckpointConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)
    sample: SampleConfig = field(default_factory=SampleConfig)
    sweep: SweepConfig = field(default_factory=SweepConfig)

    @property
    def starts_ranks(self) -> bool:
        return self.mode not in ("plan", "report")

    @property
    def uses_trained_model(self) -> bool:
        return self.mode in ("sample", "evaluate")
