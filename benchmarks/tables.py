"""Time and peak memory of reading score tables, beside plain `polars.read_csv`.

    python benchmarks/tables.py [ROWS ...]

Each reading runs in a fresh process, so that its peak memory is its own.
"""

import argparse
import contextlib
import multiprocessing
import resource
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from launcher.envs.tables import read_table
from launcher.envs.tables.limits import MAX_ROWS
from launcher.errors import ConfigError


def write_dna(path: Path, n_rows: int, length: int, european: bool = False) -> None:
    """Write distinct sequences in random order."""
    rng = np.random.default_rng(0)
    codes = rng.choice(4 ** min(length, 30), n_rows, replace=False)
    letters = np.empty((n_rows, length), dtype=np.uint8)
    for i in range(length):
        letters[:, i] = np.frombuffer(b"ACGT", dtype=np.uint8)[(codes >> 2 * (i % 30)) & 3]
    sequences = pl.Series(letters.view(f"S{length}").ravel()).cast(pl.String)
    table = pl.DataFrame({"sequence": sequences, "score": rng.normal(size=n_rows).round(5)})
    table.write_csv(path, separator=";" if european else ",", decimal_comma=european)


def read_plainly(path: Path, european: bool) -> None:
    pl.read_csv(path, separator=";" if european else ",", decimal_comma=european)


def read_fully(path: Path) -> None:
    read_table(path, "sequence", "score")


def read_until_refused(path: Path) -> None:
    with contextlib.suppress(ConfigError):
        read_fully(path)
        raise AssertionError(f"{path} was not refused")


def measure(read: Callable[..., None], *args: Any) -> str:
    start = time.perf_counter()
    read(*args)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{seconds:.2f} s, {peak / (1e6 if sys.platform == 'darwin' else 1e6 / 1024):,.0f} MB"


def time_lookup(path: Path) -> str:
    table = read_table(path, "sequence", "score")
    tokens = np.random.default_rng(0).integers(1, 5, (1_000_000, table.lengths[-1]))
    # Fresh rows for every call, so that the cache is no warmer than in training.
    batches = iter(tokens.reshape(-1, 64, tokens.shape[1]))
    batch = timeit.timeit(lambda: table.lookup(next(batches)), number=5000) / 5000
    million = timeit.timeit(lambda: table.lookup(tokens), number=1)
    return f"{batch * 1e6:.0f} µs | {million:.2f} s"


def in_fresh_process(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[1_000_000, 10_000_000])
    sizes = parser.parse_args().rows

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        print("| File of 12-mers | Rows | `read_table` | `polars.read_csv` |")
        for european in (False, True):
            for n_rows in sizes:
                in_fresh_process(write_dna, path, n_rows, 12, european)
                ours = in_fresh_process(measure, read_fully, path)
                plain = in_fresh_process(measure, read_plainly, path, european)
                kind = "Decimal commas" if european else "Plain"
                print(f"| {kind} | {n_rows:,} | {ours} | {plain} |", flush=True)

        with path.open("w") as file:
            file.write("sequence,score\n")
            file.writelines(["ACGTACGTACGT,0.12345\n" * 1000] * (MAX_ROWS // 1000 + 1))
        print(
            f"\nRefusing an oversized file: {in_fresh_process(measure, read_until_refused, path)}"
        )

        print("\n| Table | Lookup of 64 rows | Of a million |")
        for n_rows, length in [(4**8, 8), (min(sizes), 12), (min(sizes), 40)]:
            in_fresh_process(write_dna, path, n_rows, length)
            print(f"| {n_rows:,} {length}-mers | {in_fresh_process(time_lookup, path)} |")


if __name__ == "__main__":
    main()
