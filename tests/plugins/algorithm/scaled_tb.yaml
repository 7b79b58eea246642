_target_: own_models.ScaledTB
scale: 3.0
