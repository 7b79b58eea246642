# Graphs on four nodes, rewarded for being close to a ring.
name: graph
