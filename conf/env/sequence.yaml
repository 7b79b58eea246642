# Strings scored by env.table, or by a small generated table.
name: sequence
