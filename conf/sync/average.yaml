# Agents take their own steps, and average their weights every sync.every iterations.
name: average
every: 10
