"""The command line: Hydra's flags and overrides in, an exit status out."""

import argparse
import logging
import signal
from pathlib import Path

from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser
from hydra.types import RunMode

from launcher.config.overrides import quote_free_text
from launcher.config.source import PRIMARY
from launcher.entry.command import Command, run_single
from launcher.errors import ConfigError, LauncherError
from launcher.launch.placement import is_leader
from launcher.tracking.console import speaking

log = logging.getLogger(__name__)


def run_command_line(argv: list[str]) -> int:
    parser = get_args_parser()
    parser.prog = "python -m launcher"
    args = parser.parse_intermixed_args(argv)
    with speaking():
        try:
            with speaking(is_leader()):
                return _dispatch(parser, args)
        except LauncherError as error:
            log.error(str(error))
            return error.exit_status
        except KeyboardInterrupt:
            return 128 + signal.SIGINT


def _dispatch(parser: argparse.ArgumentParser, args: argparse.Namespace) -> int:
    if args.experimental_rerun:
        raise ConfigError("--experimental-rerun would unpickle a file. Use resume=DIR instead.")
    config_dir, config_path = (
        Path(folder).expanduser().resolve() if folder else None
        for folder in (args.config_dir, args.config_path)
    )
    command = Command(tuple(args.overrides), config_dir, args.config_name or PRIMARY, config_path)
    if args.help or args.hydra_help or args.cfg or args.info or args.shell_completion:
        _inform(command, parser, args)
        return 0

    # A config can ask for a multirun too, as cluster=slurm does.
    cfg = command.compose()
    if args.multirun or cfg.hydra.mode == RunMode.MULTIRUN:
        from launcher.entry.sweep import run_sweep

        return run_sweep(command, cfg)
    ending = run_single(command, cfg)
    if ending.error:
        log.error(ending.error)
    return ending.exit_status


def _inform(command: Command, parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    """Answer the flags that print something and run nothing."""
    hydra, name = Hydra("launcher", command.loader), command.config_name
    args.overrides = [quote_free_text(override) for override in args.overrides]
    if args.help:
        hydra.app_help(name, parser, args)
    elif args.hydra_help:
        hydra.hydra_help(name, parser, args)
    elif args.cfg:
        hydra.show_cfg(name, args.overrides, args.cfg, args.package, args.resolve)
    elif args.info:
        hydra.show_info(args.info, name, args.overrides)
    else:
        try:
            hydra.shell_completion(name, args.overrides)
        except ValueError as error:
            raise ConfigError(f"--shell-completion: {error}") from None
        except ConfigError:
            pass  # a half-typed command has no completions
