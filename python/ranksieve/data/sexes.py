"""Who is male and who is female: 1 and 2 as in PLINK, and 0 for unknown."""

from collections.abc import Mapping

import numpy as np

from ranksieve._checks import notice
from ranksieve._types import Array
from ranksieve.data.column import Column
from ranksieve.genotypes.chromosomes import Linkage
from ranksieve.genotypes.variants import Variants

MALE, FEMALE = 1, 2
CODE_OF = dict.fromkeys(("1", "m", "male"), MALE) | dict.fromkeys(("2", "f", "female"), FEMALE)
NAMES_FOR_SEX = ("sex", "gender")


def sexes_in(name: str, column: Column) -> Array | None:
    """None where the coding is unclear, as 0 and 1 are."""
    levels, level_of = np.unique(np.nan_to_num(column.values, nan=-1), return_inverse=True)
    labels = ["" if level < 0 else column.labels(np.array([level]))[0].lower() for level in levels]
    codes = np.array([CODE_OF.get(label, 0) for label in labels], np.uint8)
    is_clear = FEMALE in codes or (MALE in codes and "0" not in labels)
    if is_clear:
        notice(f"took each sample's sex from {name!r}: 1 or M is male, and 2 or F female")
    return codes[level_of] if is_clear else None


def sexes_by_ploidy(variants: Variants, votes: Mapping[str, Array], n_people: int) -> Array | None:
    """Whoever a file calls haploid on X is male, and on Z female. `votes` are by chromosome."""
    for linkage, by_sign in ((Linkage.X, (0, MALE, FEMALE)), (Linkage.Z, (0, FEMALE, MALE))):
        own = variants[variants.are(linkage)]
        tallies = [votes[name] for name in set(own.texts("chromosome")) if name in votes]
        if tallies or ("stated_ploidy" in own and (own.numbers("stated_ploidy") == 1).any()):
            notice(f"took each sample's sex from its ploidy on {linkage.name}")
            signs = np.sign(sum(tallies)) if tallies else np.ones(n_people, int)
            return np.array(by_sign, np.uint8)[signs]
    return None
