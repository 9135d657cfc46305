"""VCF and BCF, through cyvcf2. They can only be read in order, so they are parsed once."""

import itertools
import re
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError, clipped, notice
from ranksieve._extras import require
from ranksieve._types import Array
from ranksieve.columns.spool import SpooledMatrix, SpooledSource
from ranksieve.io.contents import Contents, ReadOptions
from ranksieve.io.files import Stamp, decompressed, first_bytes, reading, unchanged
from ranksieve.io.limits import LONGEST_LINE, require_within
from ranksieve.io.samples import Samples
from ranksieve.io.variants import loci_of, named_variant

_VALUES_PER_BATCH = 1 << 21
_BGZF_END = bytes.fromhex("1b0003000000000000000000")
# How htslib marks an allele that wasn't called, and the end of a shorter genotype.
_UNCALLED, _ABSENT = -1, -2


def read_vcf(path: Path, options: ReadOptions) -> Contents:
    stamp, cyvcf2 = Stamp(path), require("cyvcf2")
    _require_whole(path)
    contigs = _checked_contigs(path)
    if hasattr(cyvcf2.cyvcf2, "set_htslib_log_level"):  # from 0.33, which needs NumPy 2
        cyvcf2.cyvcf2.set_htslib_log_level(0)
    names, chromosomes, positions = list[str](), list[str](), list[int]()
    references, alternatives = list[str](), list[str]()
    # An absolute path can't be mistaken for a URL.
    with (
        unchanged(stamp),
        reading(path, "VCF or BCF"),
        closing(cyvcf2.VCF(str(path.absolute()))) as records,
    ):
        # cyvcf2 takes a record that failed to parse for whole if its contig was undeclared.
        for contig in contigs:
            records.add_to_header(f"##contig=<ID={contig}>")
        samples = Samples(path, len(records.samples), list(records.samples))
        first = next(records, None)
        if first is None or samples.count == 0:
            raise InputError(f"{path} has no {'samples' if first else 'variants'}")
        dosages = options.dosages or ("GT" not in first.FORMAT and "DS" in first.FORMAT)
        if dosages and not options.dosages:
            notice(f"{path} has no genotypes (GT), so its dosages (DS) are used")
        field, values_of = ("DS", _dosages) if dosages else ("GT", _calls)
        has_field = False

        matrix, batch = (
            SpooledMatrix(samples.count, np.float32 if dosages else np.int8),
            list[Array](),
        )
        for record in itertools.chain([first], records):
            chromosomes.append(record.CHROM)
            positions.append(record.POS)
            references.append(record.REF)
            alternatives.append(",".join(record.ALT) or ".")
            names.append(named_variant(record.ID or ".", record.CHROM, record.POS))
            # A record may leave out dosages that equal its calls, but a file can't lack them all.
            has_field |= field in record.FORMAT
            if field not in record.FORMAT and "GT" not in record.FORMAT:
                raise InputError(f"{path}: variant {names[-1]} has no {field} field")
            if len(batch) * samples.count >= _VALUES_PER_BATCH:
                matrix.append(np.array(batch))
                batch = []
            batch.append(values_of(path, record))
        matrix.append(np.array(batch))
    if not has_field:
        raise InputError(f"{path} has no {field} field; leave out --dosages")

    source = SpooledSource(matrix, transposed=True)
    source.names, source.sample_ids = names, samples.iids
    source.loci = loci_of(chromosomes, positions, alternatives, references)
    source.encoding = "values" if dosages else "calls"
    return Contents(path, source, samples)


def _require_whole(path: Path) -> None:
    """htslib reads a file that was cut between blocks as if it had ended."""
    start = first_bytes(path, 14)
    if start.startswith(b"\x1f\x8b") and start.endswith(b"BC"):
        with path.open("rb") as file:
            file.seek(-len(_BGZF_END), 2)
            if file.read() != _BGZF_END:
                raise InputError(f"{path} is truncated: its end marker is missing; copy it again")


def _checked_contigs(path: Path) -> list[str]:
    """Those that a text file's records use but its header lacks. Each needs all its columns."""
    declared, used, n_tabs = set[bytes](), dict[bytes, None](), None
    with reading(path, "VCF or BCF"), decompressed(path) as file:
        if file.read(3) == b"BCF":
            return []
        for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE + 1), b""), 1):
            require_within("line", len(line), path, number)
            if n_tabs is None:
                declared.update(re.findall(rb"^##contig=<ID=([^,>]+)[,>]", line))
                n_tabs = line.rstrip().count(b"\t") if line.startswith(b"#CHROM") else None
            elif line := line.rstrip():
                if (found := line.count(b"\t")) != n_tabs or b"\0" in line:
                    raise InputError(
                        f"{path}, line {number}: {found + 1:,} fields where the header has "
                        f"{n_tabs + 1:,}, or a NUL; the file is damaged or cut short"
                    )
                used[line[: line.find(b"\t")]] = None
        contigs = [name.decode() for name in used if name not in declared]
    for name in contigs:
        if not re.fullmatch(r'[^\s,<>"]+', name):
            raise InputError(
                f"{path}: VCF doesn't allow the chromosome {clipped(name)!r}; rename it"
            )
    return contigs


def _calls(path: Path, record: Any) -> Array:
    """Copies of any allele but the reference; -1 if any is uncalled. Haploid calls count twice."""
    alleles = record.genotype.array()[:, :-1]
    if alleles.shape[1] > 2:
        raise InputError(
            f"{path}: the variant at {record.CHROM}:{record.POS} is polyploid; use --dosages"
        )
    if alleles.max() > len(record.ALT):
        raise InputError(
            f"{path}: the variant at {record.CHROM}:{record.POS} has a call of allele "
            f"{alleles.max()}, which its ALT lacks"
        )
    first, last = alleles[:, 0], alleles[:, -1]
    second = np.where(last == _ABSENT, first, last)
    copies = (first > 0).astype(np.int8) + (second > 0)
    return np.where(np.minimum(first, second) <= _UNCALLED, np.int8(-1), copies)


def _dosages(path: Path, record: Any) -> Array:
    """A haploid dosage counts twice, like its call. A call without a dosage is its own."""
    if "DS" not in record.FORMAT:
        calls = _calls(path, record)
        return np.where(calls < 0, np.nan, calls)
    per_allele = record.format("DS")
    if per_allele.dtype.kind != "f":
        raise InputError(f"{path}: its header must declare DS as a Float")
    dosages = np.where(np.isnan(per_allele[:, 0]), np.nan, np.nansum(per_allele, axis=1))
    alleles = record.genotype.array()[:, :-1] if "GT" in record.FORMAT else None
    if alleles is None or alleles.shape[1] > 2:
        return dosages
    is_haploid = (alleles[:, -1] == _ABSENT) | (alleles.shape[1] == 1)
    is_haploid &= alleles[:, 0] != _UNCALLED  # a lone dot has no ploidy
    # Some tools have doubled them already, which shows where one is above 1.
    if not (dosages[is_haploid] > 1).any():
        dosages[is_haploid] *= 2
    calls = _calls(path, record)
    return np.where(np.isnan(dosages) & (calls >= 0), calls, dosages)
