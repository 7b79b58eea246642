"""Writes run and sweep folders by hand, so that a test knows every number in them."""

import json
from pathlib import Path


def write_json(path: Path, **content) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"format_version": 1, **content}))


def write_run(
    folder: Path, rows=(), *, status="finished", name="run", overrides=(), error=None, snapshot=None
) -> Path:
    """`rows` count their own iterations, of 16 trajectories each, unless they say otherwise."""
    rows = [{"iteration": n, "trajectories": 16 * n, **row} for n, row in enumerate(rows, 1)]
    command = " ".join(["gfn-launcher", *overrides])
    write_json(folder / "job.json", name=name, mode="train", overrides=overrides, command=command)
    (folder / "config.yaml").write_text(f"format_version: 1\nname: {name}\n")
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    if status != "running":
        last = {key: value for row in rows for key, value in row.items()}
        write_json(folder / "summary.json", status=status, metrics=last, error=error, engine="fast")
    if snapshot:
        write_json(folder / "snapshot.json", iteration=len(rows), **snapshot)
    return folder


def write_sweep(folder: Path, overrides, *, metric=None, goal=None) -> Path:
    jobs = [{"number": n, "folder": str(n), "overrides": each} for n, each in enumerate(overrides)]
    write_json(
        folder / "sweep.json", command="gfn-launcher -m", metric=metric, goal=goal, jobs=jobs
    )
    return folder
