"""Replay buffers, on each trainer or on ranks of their own."""
