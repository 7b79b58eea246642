"""A Hydra config source for folders of YAML files, the package's and the user's alike."""

import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from launcher.batching.steps import steps_as_text
from launcher.config.build import is_section, to_plain, variants
from launcher.config.schema import Config
from launcher.config.yaml_file import parse_yaml, read_text
from launcher.errors import ConfigError

PRIMARY = "config"
USER = "command-line"  # Hydra's name for the provider of --config-dir
SECTIONS: dict[str, Any] = {f.name: f.type for f in fields(Config) if is_section(f.type)}

_PACKAGE = re.compile(r"^\s*#\s*@package[ \t]+(\S+)", re.MULTILINE)
_SUFFIXES = (".yaml", ".yml")


def package_folder() -> Path:
    """Return conf/, which a wheel holds inside the package and a checkout beside src/."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parents[1] / "conf"


class FolderSource(ConfigSource):
    """Reads files leniently, and lays each over the schema's defaults for what it defines.

    Every key is therefore present in the composed config, for overrides, `--cfg` and tab
    completion, although each default is written only once.
    """

    @staticmethod
    def scheme() -> str:
        return "folder"

    def load_config(self, config_path: str) -> ConfigResult:
        path = self._find(config_path)
        assert path is not None  # Hydra asks `is_config` first
        text = read_text(path)
        group = config_path.strip("/").partition("/")[0] if "/" in config_path else ""
        declared = _PACKAGE.search(text)
        package = declared[1] if declared else "_global_" if group == "experiment" else None

        values = parse_yaml(text, path)
        if group == "experiment" and not values:
            raise ConfigError(f"{path}: the experiment is empty. Was the file saved?")
        if package == "_global_" or not group:
            values = _tidy(values)
        else:
            values = _tidy({group: values}).get(group, {})
            values = _variant_defaults(group, values) | values
        try:
            config = OmegaConf.create(values)
            if config_path == PRIMARY:
                config = OmegaConf.unsafe_merge(_root_defaults(), config)  # type: ignore[assignment]
        except OmegaConfBaseException as error:
            cause = str(error).splitlines()[0]
            raise ConfigError(f"{path}: {error.full_key}: {cause}") from None
        return ConfigResult(self.provider, self.full_path(), config, {"package": package})

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        # A user's own hydra/ folder counts, but their code and data folders are no groups.
        folder = Path(self.path, config_path)
        if self.provider == USER and config_path.split("/")[0] in {f.name for f in fields(Config)}:
            return folder.is_dir() and any(f.suffix in _SUFFIXES for f in folder.iterdir())
        return folder.is_dir()

    def is_config(self, config_path: str) -> bool:
        return self._find(config_path) is not None

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names = set()
        for path in Path(self.path, config_path).glob("[!._]*"):
            if path.is_dir() and results_filter != ObjectType.CONFIG:
                names.add(path.name)
            elif path.suffix in _SUFFIXES and results_filter != ObjectType.GROUP:
                names.add(path.stem)
        return sorted(names)

    def _find(self, config_path: str) -> Path | None:
        stem = re.sub(r"\.ya?ml$", "", config_path)
        # A user's file wins over a built-in of its name. But many a folder has a config.yaml
        # for other purposes, and it must not displace the root of the whole config.
        if stem == PRIMARY and self.provider == USER:
            return None
        candidates = (Path(self.path, stem + suffix) for suffix in _SUFFIXES)
        return next((path for path in candidates if path.is_file()), None)


def _root_defaults() -> dict[str, Any]:
    return {k: v for k, v in to_plain(Config()).items() if not variants(SECTIONS.get(k, ()))}


def _variant_defaults(group: str, values: dict[str, Any]) -> dict[str, Any]:
    name = values.get("name", "custom" if "_target_" in values else None)
    schema = variants(SECTIONS.get(group, ())).get(str(name))
    # A file that extends another gets the defaults from that one, and must not undo its changes.
    return to_plain(schema()) if schema and "defaults" not in values else {}


def _tidy(values: dict[Any, Any]) -> dict[Any, Any]:
    """Settle the spellings that would merge wrongly."""
    # A section whose lines are all commented out must not erase the defaults.
    tidy = {k: v for k, v in values.items() if v is not None or k not in (*SECTIONS, "defaults")}
    for key in list(tidy):
        section, _, name = str(key).partition(".")
        if name and isinstance(tidy.get(section, {}), dict) and section in SECTIONS:
            if name in tidy.setdefault(section, {}):
                raise ConfigError(f"{key}: one file sets it twice. Keep one.")
            tidy[section][name] = tidy.pop(key)
    # Two mappings of steps would merge into a third schedule, where one must replace the other.
    schedule = tidy.get("schedule")
    if isinstance(schedule, dict) and isinstance(schedule.get("steps"), dict | list):
        schedule["steps"] = steps_as_text(schedule["steps"])
    return tidy
