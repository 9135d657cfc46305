"""The finished blocks of a job's passes, appended to its checkpoint as they come."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ranksieve._checks import InputError, warn
from ranksieve._types import Floats
from ranksieve.execution.checkpoints import CheckpointFile


class Journal:
    """An entry's label is its input's tag, the key of what was computed, and a span of columns."""

    def __init__(self, file: CheckpointFile) -> None:
        self._file, self._tag, self._has_failed = file, file.tag, False
        self._saved: dict[str, list[tuple[slice, int, int]]] = defaultdict(list)
        for (tag, key, start, stop), values, place in file.entries():
            if tag != self._tag:
                raise InputError(
                    f"{file.path} holds results of another job too; delete it, and give each job "
                    "a checkpoint of its own"
                )
            self._saved[key].append((slice(start, stop), place, len(values)))

    @classmethod
    def begun(
        cls, file: CheckpointFile, entries: Iterable[tuple[str, slice, Floats]], **facts: object
    ) -> "Journal":
        """Replace the file with one that has these entries."""
        file.save((([file.tag, key, s.start, s.stop], v) for key, s, v in entries), **facts)
        return cls(file)

    @property
    def keys(self) -> list[str]:
        return list(self._saved)

    def n_done(self, key: str) -> int:
        return max((span.stop for span, _, _ in self._saved[key]), default=0)

    def replay(self, keys: Sequence[str]) -> Iterator[tuple[slice, dict[str, Floats]]]:
        for key in keys:
            for span, place, count in self._saved[key]:
                yield span, {key: self._file.values_at(place, count)}

    def append(self, span: slice, results: Mapping[str, Floats]) -> None:
        try:
            for key, values in () if self._has_failed else results.items():
                place = self._file.append([self._tag, key, span.start, span.stop], values)
                self._saved[key].append((span, place, values.size))
        except InputError as error:
            self._has_failed = True
            warn(f"{error}; the study goes on without its checkpoint")
