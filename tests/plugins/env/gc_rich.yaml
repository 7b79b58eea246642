name: sequence
alphabet: ACGT
lengths: [4]
reward:
  _target_: own_rewards.gc_content
  weight: 0.5
