"""Tables of measured scores, one per sequence, read from files as people save them."""

from launcher.envs.tables.example import example_table
from launcher.envs.tables.reader import read_table
from launcher.envs.tables.table import ScoreTable

__all__ = ["ScoreTable", "example_table", "read_table"]
