# Sets of up to 6 of 12 items, each of which has its own worth.
name: set_addition
