"""Saves a wandb workspace for the launcher's runs.

python -m launcher.tracking.dashboard --entity ENTITY --project PROJECT
"""

import argparse
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from launcher.errors import ConfigError, LauncherError
from launcher.tracking.charts import PROGRESS

NAME = "gfn-launcher"


@dataclass(frozen=True)
class Panel:
    """The one metric of a `pattern` panel is a regular expression, for names that hold a number."""

    title: str
    metrics: tuple[str, ...]
    kind: Literal["line", "log", "pattern", "picture", "table"] = "line"


SECTIONS = {
    "Quality": (
        Panel("L1 distance from the target", ("eval/l1",), "log"),
        Panel("Error of log Z", ("eval/log_z_error",)),
        Panel("Loss", ("train/loss",)),
        Panel("Gradient norm", ("train/grad_norm",), "log"),
        Panel("Mean reward", ("eval/mean_reward", "train/mean_reward")),
        Panel("Modes found", ("train/modes_found",)),
    ),
    "Samples": (
        Panel("Learned against target", ("samples/distribution",), "picture"),
        Panel("Rewards sampled", ("samples/rewards",), "picture"),
        Panel("Best objects", ("samples/best",), "table"),
    ),
    "PPO": (
        Panel("Return", ("eval/return", "train/return")),
        Panel("KL divergence of an update", ("train/kl",)),
        Panel("Clipped fraction", ("train/clip_fraction",)),
        Panel("Explained variance", ("train/explained_variance",)),
    ),
    "Batch schedule": (
        Panel("Batch size", ("batch_size", "per_node_batch_size")),
        Panel("Learning rate", ("train/lr",)),
    ),
    "Throughput": (
        Panel("Trajectories per second", ("time/trajectories_per_second",)),
        Panel(
            "Seconds per iteration",
            ("time/sampling", "time/backward", "time/optimizer", "time/logging"),
        ),
    ),
    "Ranks": (
        Panel("Ranks", ("ranks/training", "ranks/world_size")),
        Panel("Seconds of communication per iteration", ("time/communication",)),
        Panel("Replay buffer size", ("replay/size",)),
    ),
    "Agents": (
        Panel("Loss of each agent", (r"^agents/\d+/loss$",), "pattern"),
        Panel("Score of each agent", (r"^agents/\d+/score$",), "pattern"),
        Panel("Replacements", ("sync/replacements",)),
    ),
}


def build_workspace(entity: str, project: str) -> Any:
    """Return the workspace, validated but not saved. This needs no server."""
    try:
        from wandb_workspaces import workspaces
        from wandb_workspaces.reports import v2 as panels
    except ImportError as error:
        raise ConfigError(
            f"The dashboard needs wandb-workspaces, which cannot be imported ({error}). "
            "Install it with: pip install wandb-workspaces"
        ) from error

    def build(panel: Panel) -> Any:
        metrics = list(panel.metrics)
        match panel.kind:
            case "picture":
                return panels.MediaBrowser(title=panel.title, media_keys=metrics)
            case "table":
                return panels.WeavePanelSummaryTable(table_name=metrics[0])
            case "pattern":
                return panels.LinePlot(title=panel.title, x=PROGRESS, metric_regex=metrics[0])
        return panels.LinePlot(title=panel.title, x=PROGRESS, y=metrics, log_y=panel.kind == "log")

    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=NAME,
        settings=workspaces.WorkspaceSettings(x_axis=PROGRESS),
        sections=[
            workspaces.Section(name=name, panels=list(map(build, members)), is_open=True)
            for name, members in SECTIONS.items()
        ],
    )


def save_workspace(workspace: Any) -> str:
    """Save the workspace as a new view of its project, and return the view's address."""
    try:
        return str(workspace.save().url)
    except Exception as error:
        raise LauncherError(
            f"Cannot save the workspace to {workspace.entity}/{workspace.project}: {error}\n"
            "Run `wandb login`, and check that the project exists: its first run creates it."
        ) from error


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m launcher.tracking.dashboard",
        description="Save a wandb workspace with panels for the launcher's metrics.",
    )
    parser.add_argument("--entity", required=True, help="the wandb user or team")
    parser.add_argument("--project", required=True, help="the project that holds the runs")
    parser.add_argument("--dry-run", action="store_true", help="list the panels and save nothing")
    options = parser.parse_args(arguments)
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    try:
        workspace = build_workspace(options.entity, options.project)
        print(_outline() if options.dry_run else save_workspace(workspace))
    except LauncherError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    return 0


def _outline() -> str:
    lines = []
    for name, panels in SECTIONS.items():
        lines += [name, *(f"  {panel.title}: {', '.join(panel.metrics)}" for panel in panels)]
    return "\n".join(lines)


if __name__ == "__main__":
    sys.exit(main())
