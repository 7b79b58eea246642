# Two hidden layers of 256, shared by the forward and backward policies.
name: mlp
