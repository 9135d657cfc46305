"""Association studies: `ranksieve.gwas` and `ranksieve.cis`. pipeline.py runs a study's stages."""
