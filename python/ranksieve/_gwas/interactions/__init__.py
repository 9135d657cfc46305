"""Tests of a variant's product with an environment, with a lead, or with any other variant."""
