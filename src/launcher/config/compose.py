"""Composes the config with Hydra. OmegaConf goes no further than this module's callers.

The order, last word last: schema defaults, group files, the experiment, a saved config (`resume=`,
`run=`), profiles named on the command line, the experiment's `per_hardware`, single overrides.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.core.default_element import ResultDefault
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from launcher.config.build import flatten, suggest_key, to_plain, variants
from launcher.config.deprecations import build_config
from launcher.config.overrides import parse_overrides
from launcher.config.saved import load_config
from launcher.config.schema import Config, HardwareConfig
from launcher.config.source import SECTIONS, USER, FolderSource, package_folder
from launcher.errors import ConfigError, suggest

_PROFILES = ("schedule", "hardware")  # groups whose files set a few keys and leave the rest
_PLUG_INS = {
    "submitit_slurm": "hydra-submitit-launcher",
    "joblib": "hydra-joblib-launcher",
    "optuna": "hydra-optuna-sweeper",
}


class Loader(ConfigLoaderImpl):
    """Hydra's loader, with saved configs, hardware overlays and errors that name a remedy."""

    def __init__(self, config_dir: Path | None = None, root: Path | None = None) -> None:
        version.setbase("1.3")
        setup_globals()
        JobRuntime().set("name", "launcher")
        Plugins.instance().register(FolderSource)
        search_path = ConfigSearchPathImpl()
        search_path.append("hydra", "pkg://hydra.conf")
        if config_dir:
            if not config_dir.is_dir():
                raise ConfigError(f"--config-dir: {config_dir} is not a folder.")
            search_path.append(USER, f"folder://{config_dir}")
        search_path.append("main", f"folder://{(root or package_folder()).resolve()}")
        search_path.append("schema", "structured://")
        super().__init__(search_path)
        self._named: dict[str, Any] = {}

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        # A Slurm or joblib worker has unpickled this loader without running `__init__`.
        Plugins.instance().register(FolderSource)
        with self._explained():
            parsed = parse_overrides(overrides)
            self._named = {o.key_or_group: o.value() for o in parsed if not o.is_sweep_override()}
            return super().load_configuration(
                config_name, overrides, run_mode, from_shell, validate_sweep_overrides
            )

    def _compose_config_from_defaults_list(
        self, defaults: list[ResultDefault], repo: Any
    ) -> DictConfig:
        def merged(entries: list[ResultDefault]) -> DictConfig:
            return super(Loader, self)._compose_config_from_defaults_list(entries, repo)

        # Hydra appends `+experiment` last, where it would beat `schedule=debug`.
        late = [entry for entry in defaults if _group(entry) in set(_PROFILES) & set(self._named)]
        cfg = merged([entry for entry in defaults if entry not in late])
        with open_dict(cfg):
            overlays = cfg.pop("per_hardware", None)
            self._restore_saved(cfg)
            cfg.merge_with(merged(late))
            if not self._named.get("resume") or "hardware" in self._named:
                self._apply_overlay(cfg, overlays, defaults)
        for name in SECTIONS:
            # Let a misspelt key through to the schema, which knows the nearest right one.
            if OmegaConf.is_dict(section := cfg._get_node(name)):
                OmegaConf.set_struct(section, False)  # type: ignore[arg-type]
        return cfg

    def _restore_saved(self, cfg: DictConfig) -> None:
        """Start from a job's saved config, apart from the groups that the user has replaced."""
        if folder := self._named.get("resume"):
            saved = to_plain(load_config(Path(str(folder)).expanduser(), "resume"))
            saved["cluster"] = cfg.cluster
            if "hardware" in self._named:
                kept = ("precision", "timeout", "max_restarts")
                fresh = to_plain(HardwareConfig())
                saved["hardware"] = fresh | {key: saved["hardware"][key] for key in kept}
        elif (folder := self._named.get("run")) and self._named.get("mode") != "report":
            run = to_plain(load_config(Path(str(folder)).expanduser(), "run"))
            model = ("seed", "env", "algorithm", "policy", "eval", "plugin_path")
            saved = {key: run[key] for key in model}
            cfg.hardware.precision = run["hardware"]["precision"]
        else:
            return
        for key, value in saved.items():
            named = key in self._named or (key == "env" and "experiment" in self._named)
            if named and variants(SECTIONS.get(key, ())) and cfg[key].get("name") != value["name"]:
                continue
            cfg[key] = None  # so that the assignment replaces the section, and does not merge
            cfg[key] = _literal(value)

    def _apply_overlay(self, cfg: DictConfig, overlays: Any, defaults: list[ResultDefault]) -> None:
        if overlays is None:
            return
        profiles = self.get_group_options("hardware")
        if not OmegaConf.is_dict(overlays) or not all(map(OmegaConf.is_dict, overlays.values())):
            raise ConfigError("per_hardware: write it as `h100: {micro_batch_size: 2}`.")
        for name in map(str, overlays):
            if name not in profiles:
                raise ConfigError(
                    f"per_hardware.{name}: no such profile. {suggest(name, profiles)}"
                )
        for entry in defaults:
            name = (entry.config_path or "").removeprefix("hardware/")
            if _group(entry) == "hardware" and name in overlays:
                cfg.merge_with({"hardware": overlays[name]})

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except MissingConfigException as error:
            group, _, name = (error.missing_cfg_file or "").rpartition("/")
            if group.startswith("hydra/") and name in _PLUG_INS:
                remedy = f"Install it with: pip install {_PLUG_INS[name]}"
                raise ConfigError(f"{group}: {name} is not installed. {remedy}") from None
            options = error.options or self.get_group_options(group)
            hint = suggest(name, options) if options else suggest(group, self.list_groups(""))
            raise ConfigError(f"{group or 'config'}: there is no option '{name}'. {hint}") from None
        except RecursionError:
            raise ConfigError("defaults: a file includes itself. Give it another name.") from None
        except (HydraException, OmegaConfBaseException, ValueError, AssertionError) as error:
            if unknown := re.match(r"Could not override '([^']+)'\.\nTo append", str(error)):
                known = [*flatten(to_plain(Config())), *self.list_groups("")]
                hint = suggest_key(unknown[1], known)
                raise ConfigError(f"{unknown[1]}: there is no such key. {hint}") from None
            causes = (str(e).split("\n    full_key")[0] for e in (error, error.__cause__) if e)
            raise ConfigError("\n".join(filter(None, causes))) from None


def to_config(cfg: DictConfig, config_dir: Path | None = None) -> tuple[Config, list[str]]:
    """Resolve a composed config into the schema. Also returns warnings about retired keys."""
    try:
        values: dict[str, Any] = {}
        for key in map(str, cfg):
            if key != "hydra":
                node = cfg[key]
                nested = OmegaConf.is_config(node)
                values[key] = (
                    OmegaConf.to_container(node, resolve=True, throw_on_missing=True)
                    if nested
                    else node
                )
    except OmegaConfBaseException as error:
        raise ConfigError(f"{error.full_key}: {str(error).splitlines()[0]}") from None
    if "experiment" in values:
        raise ConfigError("experiment: name it on the command line, as +experiment=NAME.")
    folders = values.get("plugin_path")
    if config_dir and isinstance(folders, list) and str(config_dir) not in folders:
        values["plugin_path"] = [str(config_dir), *folders]
    return build_config(values)


def as_typed(node: Any) -> Any:
    """Read overrides with their ${...} intact, which each job must resolve for itself."""
    return OmegaConf.to_container(node, resolve=False)


def _group(entry: ResultDefault) -> str:
    return (entry.config_path or "").partition("/")[0]


def _literal(value: Any) -> Any:
    """Keep saved text from being read as an interpolation."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_literal(item) for item in value]
    return value.replace("${", r"\${") if isinstance(value, str) else value
