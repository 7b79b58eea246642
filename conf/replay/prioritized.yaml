# Keep the trajectories with the highest rewards, and draw them in proportion to reward.
name: prioritized
draw: reward
