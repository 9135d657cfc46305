"""A finished study: the `Study`, its tables, its files and its plots."""
