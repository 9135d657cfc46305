"""Sample IDs: finding them in a file, and joining the samples of two files."""

from functools import partial

from ranksieve._stored import former_name

# Older pickles name a module of this name.
__getattr__ = partial(former_name, __name__)
