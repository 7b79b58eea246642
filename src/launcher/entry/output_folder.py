"""Chooses and makes the folder of a run or a sweep."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from omegaconf import DictConfig, read_write

from launcher.config.compose import as_typed
from launcher.errors import ConfigError
from launcher.jobs.lock import ELSEWHERE
from launcher.launch.placement import given_placement


def configured_folder(node: DictConfig) -> Path:
    try:
        return Path(str(node.dir)).expanduser().resolve()
    except ValueError as error:
        raise ConfigError(f"{node._get_full_key('dir')}: {str(error).splitlines()[0]}") from None


@contextmanager
def output_folder(
    node: DictConfig, given: Path | None = None, agree: bool = True
) -> Iterator[Path]:
    """Settle the `dir` of `hydra.run` or `hydra.sweep`, and take back a folder left unused.

    A folder named after the time is new, even if another job started in the same second.
    Under torchrun or srun, all ranks take rank 0's, and so does a restart.
    """
    placement = given_placement()
    leader = placement is None or placement.rank == 0
    folder = given or configured_folder(node)
    timed = not given and "${now:" in str(as_typed(node)["dir"])
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    if leader:
        folder = _make(folder, new=timed)
    made = [folder, *missing] if timed else missing
    if placement and agree and timed:
        from launcher.launch.rendezvous import Rendezvous

        meeting = Rendezvous(placement)
        first = leader and meeting.remembered(node._get_full_key("dir"), str(folder))
        folder = Path(meeting.from_leader(first))
    with read_write(node):
        node.dir = str(folder).replace("${", r"\${")
    try:
        yield folder
    finally:
        for path in made if leader else ():
            with suppress(OSError):
                path.rmdir()  # only succeeds if it is empty


def _make(folder: Path, new: bool) -> Path:
    for attempt in itertools.count(1):
        candidate = folder if attempt == 1 else folder.with_name(f"{folder.name}-{attempt}")
        try:
            candidate.mkdir(parents=True, exist_ok=not new)
            break
        except OSError as error:
            if not (new and isinstance(error, FileExistsError) and candidate.is_dir()):
                raise ConfigError(
                    f"Cannot make the folder {candidate}: {error.strerror}. {ELSEWHERE}"
                ) from None
    return candidate
