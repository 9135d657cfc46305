"""Checkpoint files: a sealed JSON record of the run, and a journal of finished blocks after it."""

import hashlib
import itertools
import json
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ranksieve._checks import InputError, warn
from ranksieve._types import Array, Floats
from ranksieve.data.source import ColumnSource
from ranksieve.io.writing import check_writable, write_atomically

_DIGEST_BYTES = 4 << 20
_REMEDY = "delete it or name another file"
# The lengths of an entry's label and values, and their CRC-32.
_ENTRY = struct.Struct("<IQI")


class CheckpointFile:
    def __init__(self, path: Path, command: str, version: int, noun: str = "checkpoint") -> None:
        """Any but a checkpoint is written once, so one that exists may be read-only."""
        self.is_rewritten = noun == "checkpoint"
        if self.is_rewritten or not path.is_file():
            check_writable(path)
        self.path, self.noun, self.version = path, noun, version
        self.kind = f"ranksieve {command} {noun}"
        self.identity: dict[str, Any] = {}

    def load(
        self,
        options: dict[str, Any],
        digests: Callable[[], dict[str, str]],
        defaults: dict[str, Any] | None = None,
    ) -> dict[str, Any] | None:
        """The saved record, or None if the file doesn't exist yet. Refuses one of another run."""
        saved = self._read() if self.path.exists() else None
        if saved is not None:
            saved["identity"] = (defaults or {}) | saved["identity"]
        # The digests need a pass over the data, so anything cheaper is refused first.
        self.require_same(saved, options, "{key} was {then}, not {now}")
        self.require_same(saved, digests())
        return saved

    @property
    def tag(self) -> str:
        """Stands for the input and options."""
        return _checksum(self.identity)[:16]

    def save(self, entries: Iterable[tuple[list[Any], Floats]] = (), **fields: Any) -> None:
        record = {"kind": self.kind, "format": self.version, "identity": self.identity, **fields}
        sealed = json.dumps(record | {"checksum": _checksum(record)})
        after = (part for entry in entries for part in _packed(*entry))
        write_atomically(self.path, itertools.chain([f"{sealed}\n".encode()], after))

    def append(self, label: list[Any], values: Floats) -> int:
        """Add an array after the record, without rewriting what is there. Return its place."""
        with self._opened("ab") as file:
            file.writelines(_packed(label, values))
            return file.tell() - 8 * values.size

    def entries(self) -> Iterator[tuple[list[Any], Floats, int]]:
        """Yield each label, flat array and its place. Cuts off any that a crash left unfinished."""
        with self._opened("r+b" if self.is_rewritten else "rb") as file:
            whole, size = len(file.readline()), self.path.stat().st_size
            while whole + _ENTRY.size <= size:
                n_text, n_content, checksum = _ENTRY.unpack(file.read(_ENTRY.size))
                if not n_text or file.tell() + n_text + n_content > size:
                    break
                text, content = file.read(n_text), file.read(n_content)
                if zlib.crc32(content, zlib.crc32(text)) != checksum:
                    break
                whole = file.tell()
                yield json.loads(text), np.frombuffer(content, "<f8"), whole - n_content
            if self.is_rewritten:
                file.truncate(whole)

    def values_at(self, place: int, count: int) -> Floats:
        with self._opened("rb") as file:
            return np.fromfile(file, "<f8", count, offset=place)

    @contextmanager
    def _opened(self, mode: str) -> Iterator[BinaryIO]:
        try:
            with self.path.open(mode) as file:
                yield file  # type: ignore[misc]
        except OSError as error:
            verb = "read" if mode == "rb" else "write"
            raise InputError(f"can't {verb} {self.path}: {error.strerror}") from error

    def _read(self) -> dict[str, Any]:
        with self._opened("rb") as file:
            text = b"{" + file.readline() if file.read(1) == b"{" else b"{}"
            if text.strip() == b"{":  # an editor has indented the record
                text += file.read()
        try:
            record = json.loads(text)
        except ValueError:
            record = {}
        if record.get("kind") != self.kind:
            raise InputError(
                f"{self.path} is damaged, or is not a ranksieve {self.noun} of this command; "
                + _REMEDY
            )
        if record.get("format") not in range(1, self.version + 1):
            raise InputError(
                f"{self.path} has {self.noun} format {record.get('format')}, but this version "
                f"reads format {self.version}; upgrade ranksieve"
            )
        if record.pop("checksum", None) != _checksum(record):
            raise InputError(f"{self.path} is damaged, as its checksum is wrong; {_REMEDY}")
        return dict(record)

    def require_same(
        self,
        saved: dict[str, Any] | None,
        facts: dict[str, Any],
        reason: str = "{key} has other values",
    ) -> None:
        self.identity |= facts
        for key, now in facts.items():
            if saved is not None and (then := saved["identity"].get(key)) != now:
                raise InputError(
                    f"the {self.noun} {self.path} is for other data or options: "
                    f"{reason.format(key=key, then=then, now=now)}; {_REMEDY}"
                )


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Hold a checkpoint for this job. The lock is the system's, so it ends with the process."""
    from filelock import FileLock, Timeout

    check_writable(path)
    check_writable(lock_path := Path(f"{path.resolve()}.lock"))
    try:
        (lock := FileLock(lock_path)).acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"another job is using the checkpoint {path}; give each job one of its own"
        ) from None
    except OSError as error:
        raise InputError(f"can't lock {lock_path}: {error.strerror}") from error
    try:
        yield
    finally:
        with suppress(OSError):
            lock_path.unlink()
        lock.release()


def _packed(label: list[Any], values: Floats) -> list[bytes]:
    text, content = json.dumps(label).encode(), values.astype("<f8", copy=False).tobytes()
    return [
        _ENTRY.pack(len(text), len(content), zlib.crc32(content, zlib.crc32(text))),
        text,
        content,
    ]


def _checksum(record: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()


def digest(*parts: Array | ColumnSource) -> str:
    return str(hasher(*parts).hexdigest())


def hasher(*parts: Array | ColumnSource) -> Any:
    """SHA-256 of the values, column by column."""
    state = hashlib.sha256()
    for part in parts:
        # Blocks of a fixed width, since a frame's block takes its type from the columns in it.
        blocks = (
            map(part.read, part.spans(_DIGEST_BYTES)) if isinstance(part, ColumnSource) else [part]
        )
        for values in blocks:
            state.update(values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes("F"))
    return state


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
