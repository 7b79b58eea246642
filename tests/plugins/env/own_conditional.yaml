_target_: gfn.gym.ConditionalHyperGrid
height: 5
validate_modes: false
