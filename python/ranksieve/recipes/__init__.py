"""Experiments. Run one with `python -m ranksieve.recipes.NAME`. All but gwas_* need torch."""
