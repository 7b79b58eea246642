"""The GFlowNet task: its policies, objectives and engines."""
