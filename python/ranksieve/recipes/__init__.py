"""The papers' experiments. Run one with `python -m ranksieve.recipes.NAME`."""

from ranksieve._extras import require

require("torch")
