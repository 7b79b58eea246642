_target_: own_models.Gated
width: 8
