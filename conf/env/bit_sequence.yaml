# Strings of 16 bits, four at a time, rewarded for being near one of four modes.
name: bit_sequence
