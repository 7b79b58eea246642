# Keep the newest trajectories.
name: fifo
