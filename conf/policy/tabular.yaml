# A row of logits for each state. It wants a larger rate, such as algorithm.lr=0.05.
name: tabular
