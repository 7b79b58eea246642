"""Batch arithmetic in pure Python: the schedule, each rank's share, the size search."""
