"""A sweep of many tiny jobs: its memory, its open files, the gaps between jobs, and its report.

    python benchmarks/long_sweep.py [--jobs 200] [OVERRIDE ...]

Memory and files are summed over the launcher and all its descendants, as each job ends.
"""

import argparse
import contextlib
import statistics
import subprocess
import sys
import time

import psutil
from harness import COMMAND, scratch


def usage(launcher: psutil.Process) -> tuple[float, int]:
    """Return resident megabytes and open files."""
    memory = files = 0
    for process in [launcher, *launcher.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            memory, files = memory + process.memory_info().rss, files + process.num_fds()
    return memory / 1e6, files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("overrides", nargs="*")
    args = parser.parse_intermixed_args()
    samples, gaps, ended = [], [], None
    with scratch() as folder:
        grid = ["-m", "schedule=debug", f"seed=range({args.jobs})", "wandb.mode=offline"]
        line = [*COMMAND, *grid, *args.overrides, f"hydra.sweep.dir={folder}"]
        with psutil.Popen(line, stdout=subprocess.PIPE, text=True) as sweep:
            for text in sweep.stdout:
                if text.startswith("Finished."):
                    ended = time.monotonic()
                    samples.append(usage(sweep))
                elif text.startswith("Training") and ended:
                    gaps.append(time.monotonic() - ended)
        if sweep.returncode or len(samples) != args.jobs:
            sys.exit(f"FAILED: {len(samples)} jobs finished; the status is {sweep.returncode}")
        began = time.monotonic()
        subprocess.run([*COMMAND, "mode=report", f"run={folder}"], check=True, capture_output=True)
        report = time.monotonic() - began

    step = max(1, args.jobs // 10)
    print("jobs       MB  open files  (medians)")
    for first in range(0, args.jobs, step):
        memory, files = map(statistics.median, zip(*samples[first : first + step], strict=True))
        print(f"{first:>3}-{min(first + step, args.jobs) - 1:<3} {memory:>5,.0f}  {files:>10.0f}")
    median, longest = statistics.median(gaps), max(gaps)
    print(f"From a job's end to the next one's start: {median:.2f} s (at most {longest:.2f} s)")
    print(f"Report: {report:.1f} s")


if __name__ == "__main__":
    main()
