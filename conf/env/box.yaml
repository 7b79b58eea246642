# The unit square, with a mode near each corner.
name: box
