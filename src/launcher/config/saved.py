"""config.yaml: the resolved config that a job leaves in its folder, and what may differ from it."""

from pathlib import Path
from typing import Any

from launcher.config.build import flatten, to_plain
from launcher.config.deprecations import build_config
from launcher.config.schema import Config
from launcher.config.yaml_file import dump_yaml, parse_yaml, read_text
from launcher.errors import ConfigError
from launcher.files import CONFIG
from launcher.storage import FORMAT_VERSION, check_format, write_atomically

# What a checkpoint's weights mean. These never change within a run.
_NORMALISERS = ("algorithm.normalize_observations", "algorithm.normalize_rewards")
_MODEL = ("mode", "env", "policy", "algorithm.name", "algorithm._target_", *_NORMALISERS)
_RUN = (*_MODEL, "seed", "sample", "sync.name", "replay.name")
# What else decides the result. `resume=` may change these; launching into a used folder may not.
_RESULT = (*_RUN, "algorithm", "schedule", "sync", "replay", "hardware.precision")
# Within those, the keys that change no result. A table is identified by its content instead.
_FREE = ("env.table", "env.data", "env.reward_cache", "env.sequence_column", "env.score_column")
_FREE_IN_A_RUN = (*_FREE, "replay.num_remote_buffers", "sync.num_agent_groups", "sample.top_k")


def save_config(config: Config, folder: Path) -> None:
    values = {"format_version": FORMAT_VERSION, **to_plain(config), "resume": None}
    write_atomically(folder / CONFIG, dump_yaml(values))


def load_config(folder: Path, key: str = "run") -> Config:
    """Read a job's config. `key` is the option that named the folder, for the error."""
    path = folder / CONFIG
    if not path.is_file():
        jobs = sorted(folder.glob(f"*/{CONFIG}"))
        hint = f"one job's folder, such as {jobs[0].parent}" if jobs else "a job's output folder"
        cause = f"holds no {CONFIG}" if folder.is_dir() else "is not a folder"
        raise ConfigError(f"{key}: {folder} {cause}. Name {hint}.")
    values = parse_yaml(read_text(path), path)
    check_format(values, path)
    del values["format_version"]
    return build_config(values)[0]


def model_differences(saved: Config, wanted: Config) -> list[str]:
    """List what keeps `wanted` from reading the checkpoints of `saved`."""
    return _differences(saved, wanted, _MODEL, (*_FREE, "mode", "env.max_episode_steps"))


def job_differences(saved: Config, wanted: Config) -> list[str]:
    """List what keeps `wanted` from continuing in the folder of `saved`."""
    keys = _RUN if wanted.resume or wanted.mode != "train" else _RESULT
    unused = ("sample",) if wanted.mode == "train" else ()
    return _differences(saved, wanted, keys, _FREE_IN_A_RUN + unused)


def _differences(
    saved: Config, wanted: Config, keys: tuple[str, ...], free: tuple[str, ...]
) -> list[str]:
    def within(key: str, groups: tuple[str, ...]) -> bool:
        return any(key == group or key.startswith(f"{group}.") for group in groups)

    def compared(config: Config) -> dict[str, Any]:
        flat = flatten(to_plain(config))
        return {k: v for k, v in flat.items() if within(k, keys) and not within(k, free)}

    old, new = compared(saved), compared(wanted)
    changed = [key for key in old | new if old.get(key) != new.get(key)]
    # A section of another kind differs in most of its keys; its name says it all.
    replaced = tuple(key.removesuffix(".name") for key in changed if key.endswith(".name"))
    return [
        f"{key} was {old.get(key, 'unset')}, and is now {new.get(key, 'unset')}"
        for key in changed
        if key.endswith(".name") or not within(key, replaced)
    ]
