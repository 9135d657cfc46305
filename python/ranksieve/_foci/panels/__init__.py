"""Gene panels: FOCI's forward search with a fixed size, in which cell types count equally."""
