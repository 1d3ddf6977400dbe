"""Rules, the comparison and the diagnosis: arrays in, plain data out."""
