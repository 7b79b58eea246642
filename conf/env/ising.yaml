# Nine spins on a torus, set in any order.
name: ising
