"""`ranksieve.cis`: molecular traits, each against the variants near it."""
