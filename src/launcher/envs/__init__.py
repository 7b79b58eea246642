"""Environments, rewards, score tables and exact evaluation."""
