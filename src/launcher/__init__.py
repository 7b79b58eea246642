"""A Hydra-driven launcher for distributed GFlowNet and RL jobs."""
