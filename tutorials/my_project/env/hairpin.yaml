name: sequence
alphabet: ACGU
lengths: [8]
reward:
  _target_: hairpin.paired_ends
  strength: 2.0
