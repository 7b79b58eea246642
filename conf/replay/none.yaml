# Train on fresh trajectories only.
name: none
