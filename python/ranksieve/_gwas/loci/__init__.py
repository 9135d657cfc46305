"""From a scan to loci: leads, their credible sets, and their effects."""
