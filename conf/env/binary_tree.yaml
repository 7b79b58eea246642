# The 64 leaves of a perfect binary tree.
name: binary_tree
