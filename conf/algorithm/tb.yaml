# Trajectory balance.
name: tb
