"""The scan's columns. The kernel's rows, the files, the frame and the manual follow from these."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ScoreTest:
    """A test of a score from `models/scores.py`. A class has only a location."""

    score: str
    #: In `p_any`.
    weight: float
    #: Whether it is tested against the heterozygotes and not the dosage. The waves take both.
    of_heterozygotes: bool = False


@dataclass(frozen=True)
class ScanColumn:
    name: str
    #: A "p" is held as its natural logarithm.
    kind: Literal["text", "count", "number", "p"]
    meaning: str
    #: Its column in the table of variants, unless the kernel makes it.
    copied_from: str = ""
    test: ScoreTest | None = None


#: In the order of the file. New ones go last.
COLUMNS = (
    ScanColumn("chromosome", "text", "As in the input", "chromosome"),
    ScanColumn("base_pair_location", "count", "As in the input", "position"),
    ScanColumn("effect_allele", "text", "A .bim's or BGEN's first, or ALT", "counted_allele"),
    ScanColumn("other_allele", "text", "The other, or others", "other_allele"),
    ScanColumn(
        "beta", "number", "The effect of a copy on the trait as measured, or on its log odds"
    ),
    ScanColumn("standard_error", "number", "Of `beta`"),
    ScanColumn("effect_allele_frequency", "number", "Among the alleles of the people with a call"),
    ScanColumn("p_value", "p", "Of the linear regression; for classes, `p_additive`"),
    ScanColumn("name", "text", "As in the input, or else `chromosome:position`", "name"),
    ScanColumn("n", "count", "The trait's people with a call"),
    ScanColumn("p_any", "p", "The ACAT combination of the tests that apply"),
    ScanColumn(
        "p_additive", "p", "The dosage moves the location", test=ScoreTest("location", 0.55)
    ),
    ScanColumn("p_dominance", "p", "Heterozygotes differ", test=ScoreTest("location", 0.15, True)),
    ScanColumn("p_spread", "p", "The dosage moves the spread", test=ScoreTest("spread", 0.15)),
    ScanColumn("p_shape", "p", "Either moves any wave", test=ScoreTest("waves", 0.15)),
    ScanColumn(
        "T", "number", "The dependence coefficient: shape's excess over its null mean, over n"
    ),
)
#: A trait's rows in the kernel's output.
FIELDS = ("verdict", *(column.name for column in COLUMNS if not column.copied_from))
TESTS = {column.name: column.test for column in COLUMNS if column.test}
