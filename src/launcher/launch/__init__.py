"""Starts or joins ranks, watches them, and restarts or ends them."""
