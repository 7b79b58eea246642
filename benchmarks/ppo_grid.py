"""Trains trajectory balance and PPO on the grid, and draws where each one ends.

python benchmarks/ppo_grid.py [--picture docs/images/ppo-grid.png]
"""

import argparse
from dataclasses import replace
from pathlib import Path

from harness import QUIET, ROOT, launch, print_table, scratch

from launcher.files import SNAPSHOT
from launcher.storage import read_json
from launcher.tracking.figures import heatmaps
from launcher.tracking.wandb_pictures import draw_heatmaps

ALGORITHMS = {"tb": "Trajectory balance", "ppo": "PPO"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, default=ROOT / "docs" / "images" / "ppo-grid.png")
    picture = parser.parse_args().picture

    rows, maps = [], []
    for name, title in ALGORITHMS.items():
        with scratch() as folder:
            result = launch("+experiment=hypergrid", f"algorithm={name}", *QUIET, folder=folder)
            snapshot = read_json(folder / SNAPSHOT)
        target, learned, _ = heatmaps(snapshot)
        maps = [
            *(maps or [replace(target, title="Reward, normalised")]),
            replace(learned, title=title),
        ]
        reward = result.summary["metrics"]["eval/mean_reward"]
        likeliest = max(map(max, snapshot["distribution"]["learned"]))
        rows.append([f"`{name}`", f"{reward:.2f}", f"{likeliest:.1%}"])
    print_table(["Algorithm", "`eval/mean_reward`", "Likeliest cell"], rows)
    draw_heatmaps(maps).save(picture)


if __name__ == "__main__":
    main()
