"""FOCI: the forward search behind `ranksieve.foci`, and its result."""
