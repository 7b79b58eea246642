"""Configs and tasks built directly, for tests that look inside an iteration."""

from contextlib import contextmanager
from pathlib import Path

from launcher.config.compose import to_config
from launcher.distributed.ranks import Ranks
from launcher.entry.command import Command
from launcher.jobs.assembly import build_task, job_context

# Every loss, and every weighting of sub-trajectory balance.
LOSSES = {
    **{name: (f"algorithm={name}",) for name in ("tb", "db", "modified_db", "log_variance")},
    "fm": ("algorithm=fm", "algorithm.alpha=0.7"),
    **{
        f"subtb-{weighting}": ("algorithm=subtb", f"algorithm.weighting={weighting}")
        for weighting in (
            "geometric_within",
            "geometric",
            "equal_within",
            "equal",
            "DB",
            "ModifiedDB",
            "TB",
        )
    },
}
ENGINES = {
    "torchgfn": ("engine=torchgfn",),
    "compiled": ("engine=fast", "fast_path=compiled"),
    "tensor": ("engine=fast", "fast_path=tensor"),
}


def config_of(*overrides, config_dir=None):
    folder = config_dir and Path(config_dir).resolve()
    return to_config(Command(overrides, folder).compose(), folder)[0]


@contextmanager
def task_of(config, threads=1, ranks=None):
    with job_context(config, threads):
        yield build_task(config, ranks or Ranks())


def gradients(task):
    """Take the gradient that the task has accumulated, by parameter name."""
    found = task.parameters.split(task.parameters.gradients)
    task.parameters.gradients.zero_()
    return found
