import numpy as np

from launcher.trajectories import PackedTrajectories


def walks(first_index, rewards, finals=None):
    """Trajectory i has i % 5 + 1 actions, each of them i % 100, and ends at (i, 0) by default."""
    indices = np.arange(first_index, first_index + len(rewards))
    lengths = indices % 5 + 1
    return PackedTrajectories(
        indices,
        lengths,
        np.repeat(indices % 100, lengths).astype(np.int8),
        np.array(finals) if finals else np.stack([indices, 0 * indices], axis=1),
        np.empty((len(rewards), 0)),
        np.log(np.array(rewards, dtype=float)),
    )


def assert_whole(batch):
    assert batch.lengths.tolist() == (batch.indices % 5 + 1).tolist()
    assert batch.actions.tolist() == np.repeat(batch.indices % 100, batch.lengths).tolist()
