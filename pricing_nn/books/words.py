"""Headers and names, whatever their case, spacing and punctuation."""

import re
import unicodedata
from collections.abc import Sequence

YES = frozenset({"yes", "y", "true", "1"})
NO = frozenset({"no", "n", "false", "0"})
NOTHING = frozenset({"", "-", "--", "n/a", "na", "none", "null", "nan"})
FILLERS = ("", "0", "0.0", "0,0", "0%", "-")  # what stands in a column that a row has no use for


def canonical(name: object) -> str:
    """'Barrier Type', 'barrier-type' and 'BarrierType' are all 'barriertype'."""
    return re.sub(r"[\W_]+", "", str(name).lower())


def in_words(names: Sequence[str], joint: str = "and") -> str:
    """'a', 'a and b', 'a, b and c'."""
    return f" {joint} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def words_of(name: str) -> list[str]:
    """In lower case, without accents or numbers: 'KIBarrière (2)' is ['ki', 'barriere']."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", letters)
    return re.findall(r"[^\W\d_]+", spaced.lower())
