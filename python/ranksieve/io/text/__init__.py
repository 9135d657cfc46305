"""Tables as text: their lines, their layout, their rows, and the grid of their cells."""

from functools import partial

from ranksieve._stored import former_name

# Older pickles name a module of this name.
__getattr__ = partial(former_name, __name__)
