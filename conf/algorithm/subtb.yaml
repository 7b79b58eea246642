# Sub-trajectory balance.
name: subtb
