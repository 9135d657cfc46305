"""The GRM of a mixed model: its variants, its solvers, and the fits that they give."""
