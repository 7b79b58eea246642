_target_: own_models.JumpPolicy
