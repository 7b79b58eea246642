_target_: own_models.Jump
