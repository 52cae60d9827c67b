"""Numbers written as text."""

import pandas as pd
import pyarrow as pa

from fastcast.checks import one_of

# "NA" and "None" mean missing among numbers, but can be names among words.
MISSING_ANYWHERE = ["", "?", "n/a", "#n/a", "nan", "null", "nat"]
MISSING_NUMBER = [*MISSING_ANYWHERE, "na", "n.a.", "none", "-", "--", "\u2013", "\u2014", "."]

_MINUS = "\u2212"
_SPACERS = " '\u00a0\u202f\u2019"


def _pattern(mark: str, grouping: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouping}{_SPACERS}]\d{{3}})+)"
    return rf"[+{_MINUS}-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"


_GROUPING = {".": ",", ",": "."}
_PATTERNS = {mark: _pattern(mark, grouping) for mark, grouping in _GROUPING.items()}


def without_missing(text: pd.Series, words: list[str]) -> pd.Series:
    return text.mask(text.str.lower().isin(words))


def looks_numeric(text: pd.Series) -> pd.Series:
    return text.str.fullmatch("|".join(f"(?:{p})" for p in _PATTERNS.values()), na=False)


def parse_numbers(
    columns: dict[int, pd.Series], decimal: str | None, keep_codes: bool = True
) -> dict[int, pd.Series]:
    """Those of the text columns that hold numbers, as numbers.

    "1,234" can be read in two ways. Another value in its column or its table usually settles it.
    """
    one_of(decimal, "decimal", (None, ".", ","))
    cells = {at: without_missing(text, MISSING_NUMBER) for at, text in columns.items()}
    marks = {at: _possible_marks(text.dropna(), decimal) for at, text in cells.items()}
    evidence = {found[0] for found in marks.values() if len(found) == 1}
    parsed = {}
    for at, found in marks.items():
        text = cells[at]
        if len(found) == 2 and len(evidence) == 1:
            found = list(evidence)
        elif len(found) == 2 and (commas := text[text.str.contains(",", na=False)]).size:
            raise ValueError(
                f"Column {text.name!r} has numbers such as {commas.iloc[0]!r}, whose comma could "
                "mark decimals or thousands. Pass decimal=',' (--decimal ,) or decimal='.'."
            )
        if found:
            numbers = _to_numbers(text, found[0])
            if not (keep_codes and _is_code(text.dropna(), numbers)):
                parsed[at] = numbers
    return parsed


def _possible_marks(text: pd.Series, decimal: str | None) -> list[str]:
    def fits(mark: str) -> bool:
        return all(part.str.fullmatch(_PATTERNS[mark]).all() for part in (text[:20], text))

    return [mark for mark in decimal or ".," if fits(mark)]


def _is_code(text: pd.Series, numbers: pd.Series) -> bool:
    """Whether the cells are labels that would lose their zeros, digits or differences: 007 or,
    each many times over, 1.1 and 1.10."""
    if text.str.isdigit().all():
        return bool(text.str.fullmatch(r"0\d+|\d{16,}").any())
    counts = text.value_counts() if text[:1000].nunique() < 200 else None
    return counts is not None and counts.min() >= 5 and numbers.nunique() < len(counts)


def _to_numbers(text: pd.Series, mark: str) -> pd.Series:
    text = text.str.replace(f"^[+]|[{_GROUPING[mark]}{_SPACERS}]", "", regex=True)
    text = text.str.replace(mark, ".").str.replace(_MINUS, "-")
    whole = not text.str.contains(r"[.eE]|\d{19}", na=True).any()
    values = pa.array(text).cast(pa.int64() if whole else pa.float64())
    return pd.Series(values.to_numpy(zero_copy_only=False), text.index, name=text.name)
