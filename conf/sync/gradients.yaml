# One model: all trainers add up their gradients for each step.
name: gradients
