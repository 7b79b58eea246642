# Five Gaussian steps along a line with two modes.
name: line
