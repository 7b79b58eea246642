# Keep high rewards whose final states lie at least replay.min_distance apart.
name: diverse
