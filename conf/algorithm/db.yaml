# Detailed balance.
name: db
