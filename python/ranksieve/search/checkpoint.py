"""A search's steps so far, as JSON, with what identifies its data and options."""

import base64
import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError, counted, notice
from ranksieve._files import check_writable, write_atomically
from ranksieve._types import Array
from ranksieve.search.loop import Pick, Steps
from ranksieve.stats.problem import Problem

FORMAT = 1
_KIND = "ranksieve foci checkpoint"
_DIGESTED = ("y", "given", "X")
_DIGEST_BYTES = 4 << 20


class Checkpoint:
    def __init__(self, path: Path, problem: Problem) -> None:
        check_writable(path)
        self.path, self.problem = path, problem
        self.identity: dict[str, Any] = {}

    def load(self) -> Steps:
        """The saved steps, or none if the file doesn't exist yet."""
        saved = self._read() if self.path.exists() else None
        self.identity = _options_and_shape(self.problem)
        # The digests need a pass over the data, so anything cheaper is refused first.
        self._require_same(saved)
        self.identity |= _digests(self.problem)
        self._require_same(saved)
        if saved is None:
            return Steps()
        notice(f"{self.path}: resuming after {counted(len(saved['picks']), 'step')}")
        marginal_scores = np.frombuffer(base64.b64decode(saved["marginal_scores"]), "<f8").astype(
            float
        )
        return Steps([Pick(**pick) for pick in saved["picks"]], marginal_scores, saved["n_filled"])

    def save(self, steps: Steps) -> None:
        record = {
            "kind": _KIND,
            "format": FORMAT,
            "identity": self.identity,
            "picks": [asdict(pick) for pick in steps.picks],
            "n_filled": steps.n_filled,
            "marginal_scores": base64.b64encode(
                np.asarray(steps.marginal_scores, "<f8").tobytes()
            ).decode(),
        }
        write_atomically(self.path, json.dumps(record | {"checksum": _checksum(record)}).encode())

    def _read(self) -> dict[str, Any]:
        remedy = "delete it or name another file"
        try:
            with self.path.open("rb") as file:
                record = json.loads(b"{" + file.read()) if file.read(1) == b"{" else {}
        except OSError as error:
            raise InputError(f"can't read {self.path}: {error.strerror}") from error
        except ValueError:
            record = {}
        if record.get("kind") != _KIND:
            raise InputError(f"{self.path} is damaged, or is not a ranksieve checkpoint; {remedy}")
        if record.get("format") != FORMAT:
            raise InputError(
                f"{self.path} has checkpoint format {record.get('format')}, but this version reads "
                f"format {FORMAT}; upgrade ranksieve"
            )
        if record.pop("checksum", None) != _checksum(record):
            raise InputError(f"{self.path} is damaged, as its checksum is wrong; {remedy}")
        return dict(record)

    def _require_same(self, saved: dict[str, Any] | None) -> None:
        for key, now in self.identity.items():
            if saved is not None and (then := saved["identity"][key]) != now:
                reason = (
                    f"{key} has other values"
                    if key in _DIGESTED
                    else f"{key} was {then}, not {now}"
                )
                raise InputError(
                    f"the checkpoint {self.path} is for other data or options: {reason}; "
                    "delete it or name another file"
                )


def _checksum(record: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()


def _options_and_shape(problem: Problem) -> dict[str, Any]:
    """All that a step's scores depend on. The stopping rules may change between runs."""
    features = problem.features
    return {
        "n_samples": features.n_samples,
        "n_features": features.source.n_features,
        "y_type": "nominal" if problem.response.nominal else "ordered",
        "standardize": {"deviation": "scale", "range": "bounded"}.get(
            features.scaling.name, "none"
        ),
        "ties": problem.ties.name,
        "missing": features.missing,
        "the seed": features.seed,
        "the number of permutations (set by alpha)": problem.n_permutations,
    }


def _digests(problem: Problem) -> dict[str, str]:
    features, y, given, x = problem.features, *(hashlib.sha256() for _ in _DIGESTED)
    y.update(_by_columns(problem.response.ranks))
    given.update(_by_columns(problem.given.columns.T))
    if features.rows is not None:
        y.update(_by_columns(features.rows))
    # Blocks of a fixed width, since a frame's block takes its type from the columns that are in it.
    for span in features.source.spans(_DIGEST_BYTES):
        x.update(_by_columns(features.source.read(span)))
    return {name: digest.hexdigest() for name, digest in zip(_DIGESTED, (y, given, x), strict=True)}


def _by_columns(values: Array) -> bytes:
    return values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes("F")
