"""The promise: ranks, micro-batches and engines change how long a run takes, and nothing else."""

import pytest

from support.runs import TINY, rows, train
from support.tasks import ENGINES, LOSSES

# Twenty iterations, in two stages that neither two nor three ranks divide.
RUN = (
    *TINY,
    "hardware.precision=fp64",
    "schedule.steps=0:13 130:17",
    "schedule.n_trajectories=300",
    "eval.every=5",
)
EXPLORATION = {
    "on-policy": (),
    "exploring": (
        "algorithm.epsilon=0.3",
        "algorithm.temperature=2",
        "algorithm.exploration_decay=linear",
        "algorithm.grad_clip=1",
    ),
}
# Ranks and micro-batch size.
LAYOUTS = [(1, "auto"), (2, "null"), (3, 5), (2, 1), (3, "auto")]
_QUICK = ("tb", "db", "modified_db", "log_variance", "fm", "subtb-geometric")


def cases():
    for loss in LOSSES:
        for exploration in EXPLORATION:
            for engine in ENGINES:
                # The tensor path shares its losses with the torchgfn engine.
                if engine == "tensor" and (loss != "log_variance" or exploration == "on-policy"):
                    continue
                quick = loss in _QUICK and (engine == "compiled" or loss == "log_variance")
                yield pytest.param(
                    loss, exploration, engine, marks=() if quick else pytest.mark.extended
                )


@pytest.mark.parametrize(("loss", "exploration", "engine"), list(cases()))
def test_every_layout_learns_the_same(loss, exploration, engine):
    job = (*RUN, *LOSSES[loss], *EXPLORATION[exploration])
    train("reference", *job, "engine=torchgfn")
    expected = rows("reference")
    assert len(expected) == 20

    # Between them, the two explorations cover every layout, and each has two and three ranks.
    layouts = LAYOUTS[:3] if exploration == "on-policy" else LAYOUTS[3:]
    for ranks, size in layouts:
        layout = (f"hardware.nproc_per_node={ranks}", f"hardware.micro_batch_size={size}")
        train(folder := f"{ranks}-{size}", *job, *ENGINES[engine], *layout)
        for row, reference in zip(rows(folder), expected, strict=True):
            assert row["per_node_batch_size"] == row["batch_size"] // ranks
            shared = [k for k in reference if not k.startswith(("time/", "ranks/", "per_node"))]
            assert {k: row[k] for k in shared} == pytest.approx(
                {k: reference[k] for k in shared}, abs=1e-8, rel=0
            )
