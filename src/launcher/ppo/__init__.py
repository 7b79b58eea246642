"""Proximal policy optimisation, as a task of the training loop."""
