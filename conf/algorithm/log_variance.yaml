# Trajectory balance with log Z estimated from each batch.
name: log_variance
