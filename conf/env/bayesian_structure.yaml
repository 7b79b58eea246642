# The posterior over DAGs, given env.data or generated observations.
name: bayesian_structure
