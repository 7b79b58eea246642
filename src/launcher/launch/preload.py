"""Imported by the fork server, so that the ranks forked from it start with torch already loaded."""

from launcher.jit import load_compiler
from launcher.launch.rank import mode_module

mode_module("train")
load_compiler()
