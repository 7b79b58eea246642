# Proximal policy optimisation: maximises the reward, where the other algorithms match it.
name: ppo
