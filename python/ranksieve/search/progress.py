"""Pickles of `Progress` from version 0.1.0 name this module."""

from ranksieve.execution.progress import Progress as Progress
