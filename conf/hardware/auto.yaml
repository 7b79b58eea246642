# A trainer on each GPU, or one rank on the CPU if there is none.
device: auto
