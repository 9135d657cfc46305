"""The table that every method works on: its schema, its views, and `prepare`, the one way in."""
