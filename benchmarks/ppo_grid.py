"""Trains trajectory balance and PPO on the grid in one sweep, and draws where each one ends.

python benchmarks/ppo_grid.py [--picture docs/images/ppo-grid.png]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

ALGORITHMS = {"tb": "Trajectory balance", "ppo": "PPO"}
SWEEP = ("-m", "+experiment=hypergrid", f"algorithm={','.join(ALGORITHMS)}")
QUIET = ("wandb.mode=disabled", "hardware=cpu", "hardware.threads=1")


def draw(grids: dict[str, list[list[float]]], path: Path) -> None:
    figure = Figure(figsize=(8, 2.6), layout="constrained")
    # One scale for all. The square root keeps the small probabilities visible beside PPO's.
    norm = PowerNorm(0.5, vmin=0, vmax=1)
    for axes, (title, grid) in zip(figure.subplots(1, len(grids)), grids.items(), strict=True):
        image = axes.imshow(np.transpose(grid), origin="lower", cmap="Blues", norm=norm)
        axes.set_title(title, fontsize=10)
    figure.colorbar(image, ax=figure.axes, label="probability", ticks=[0, 0.01, 0.1, 0.3, 0.6, 1])
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parents[1] / "docs" / "images" / "ppo-grid.png"
    parser.add_argument("--picture", type=Path, default=default)
    picture = parser.parse_args().picture

    grids = {}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "launcher", *SWEEP, *QUIET, f"hydra.sweep.dir={folder}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        print("| Algorithm | `eval/l1` | `eval/mean_reward` | Likeliest cell |")
        print("| --- " * 4 + "|")
        for job, (name, title) in enumerate(ALGORITHMS.items()):
            summary, snapshot = (
                json.loads(Path(folder, str(job), f"{file}.json").read_text())
                for file in ("summary", "snapshot")
            )
            metrics, masses = summary["metrics"], snapshot["distribution"]
            grids |= {"Reward, normalised": masses["target"], title: masses["learned"]}
            print(
                f"| `{name}` | {metrics['eval/l1']:.3f} | {metrics['eval/mean_reward']:.2f} "
                f"| {np.max(masses['learned']):.1%} |"
            )
    draw(grids, picture)


if __name__ == "__main__":
    main()
