"""A user's reward functions, good and bad."""

import json
import os
from pathlib import Path


def gc_content(strings, weight=1.0):
    return [weight * (string.count("G") + string.count("C")) for string in strings]


def ones(strings):
    return [string.count("1") for string in strings]


def row_sum(rows):
    return rows.sum(dim=1) / 2


def edge_count(graphs):
    return graphs.tensor.x.new_tensor([1 + g.edge_index.shape[1] for g in graphs.data.flat])


class Recorded:
    """Notes each object that it is asked about, in a file for each process."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def __call__(self, rows):
        with (self.folder / f"{os.getpid()}.jsonl").open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows.tolist())
        return row_sum(rows)


def column(rows):
    return rows.sum(dim=1, keepdim=True)


def raises(rows):
    raise RuntimeError("the assay is down")


def nan_at_one_one(rows):
    return [float("nan") if row == [1, 1] else 0.0 for row in rows.tolist()]
