_target_: gfn.gym.GraphBuildingOnEdges
n_nodes: 3
directed: false
state_evaluator:
  _target_: own_rewards.edge_count
  _partial_: true
