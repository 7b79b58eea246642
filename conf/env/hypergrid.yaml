# An 8 x 8 grid with a mode near each corner.
name: hypergrid
