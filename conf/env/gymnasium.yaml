# A Gymnasium environment, chosen by env.id. It needs algorithm=ppo.
name: gymnasium
