"""What only genotypes have: blocks of calls, the table of variants, chromosomes and filters."""
