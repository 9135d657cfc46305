"""The screen of all pairs of columns, which the sieve and the studies share."""
