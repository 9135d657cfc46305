"""Mathematics that several methods share: ranks, least squares, and tails in log space."""
