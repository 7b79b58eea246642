# An 8 x 8 grid whose reward is flat at condition 0, and has four modes at 1.
name: conditional_hypergrid
