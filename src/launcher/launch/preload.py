"""Imported by the fork server, so that the ranks forked from it start with torch already loaded."""

from numba.core.registry import cpu_target

from importlib import import_module

from launcher.launch.rank import mode_module

# Otherwise numba sets itself up at a rank's first kernel, for longer than the rest of its start.
cpu_target.target_context.refresh()
mode_module("train")
import_module("launcher.jit").load_compiler()
