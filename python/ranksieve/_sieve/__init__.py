"""The sieve: the regression search behind `ranksieve.sieve`, and its result."""
