# A small encoder with one token for each position.
name: transformer
