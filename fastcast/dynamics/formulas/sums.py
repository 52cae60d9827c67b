"""Weighted sums of products of variables, and how they are written."""

import math
import sys
from collections import Counter, defaultdict
from itertools import product
from typing import NamedTuple

# A longer equation is broken between its terms.
_LINE = 96


class Variable(NamedTuple):
    """The model reads (value - centre) / scale. The value stays within `reach` of the centre."""

    text: str
    reach: float
    centre: float = 0.0
    scale: float = 1.0


# The weight of each product of variables, which are given by their places in a list.
Terms = dict[tuple[int, ...], float]


class Sum:
    """Terms of centred variables in the user's units, with the error that writing them may make."""

    def __init__(self, scaled: Terms, variables: list[Variable], allowed: float) -> None:
        self._variables = variables
        self._centres: dict[int, str] = {}
        terms = {
            term: weight / math.prod(variables[i].scale for i in term)
            for term, weight in scaled.items()
            if weight
        }
        self._allowed = allowed / math.sqrt(max(1, len(terms)))
        self.terms = self._notable(terms, 0)

    def size(self, term: tuple[int, ...], is_centred: bool = True) -> float:
        """The largest value of a product."""
        each = (self._variables[i] for i in term)
        return math.prod(v.reach + (0 if is_centred else abs(v.centre)) for v in each)

    def written(self, digits: int | None, most: int | None = None) -> list[str]:
        """Each term with its sign. Given `most`, only so many of the largest, and then dots.

        Terms are multiplied out, unless that would add terms, as in a sparse model, or cancel more
        digits than a double has. Then the products keep their centres, or if need be all terms do.
        """
        if most is not None and len(self.terms) > most:
            ranked = sorted(self.terms, key=lambda term: -abs(self.terms[term]) * self.size(term))
            kept = (term for term in self.terms if term in ranked[:most])
            return [*(self._term(term, self.terms[term], True, digits) for term in kept), "+ ..."]
        # Terms up to this degree are multiplied out.
        for degree in (math.inf, 1, 0):
            terms = self._notable(self._multiplied_out(degree), degree)
            sizes = (abs(terms[term]) * self.size(term, len(term) > degree) for term in terms)
            is_exact = max(sizes, default=0) * sys.float_info.epsilon <= self._allowed
            if is_exact and len(terms.keys() - {()}) <= len(self.terms.keys() - {()}):
                break
        order = sorted(terms, key=lambda term: (not term, len(term), term))
        return [self._term(term, terms[term], len(term) > degree, digits) for term in order]

    def _notable(self, terms: Terms, degree: float) -> Terms:
        return {
            term: weight
            for term, weight in terms.items()
            if abs(weight) * self.size(term, len(term) > degree) > self._allowed
        }

    def _multiplied_out(self, degree: float) -> Terms:
        result: Terms = defaultdict(float)
        for term, weight in self.terms.items():
            if len(term) > degree:
                result[term] = weight
                continue
            binomials = [
                [
                    ((i,) * k, math.comb(power, k) * (-self._variables[i].centre) ** (power - k))
                    for k in range(power + 1)
                ]
                for i, power in sorted(Counter(term).items())
            ]
            for parts in product(*binomials):
                factors = tuple(i for part, _ in parts for i in part)
                result[factors] += weight * math.prod(each for _, each in parts)
        return result

    def _term(
        self, term: tuple[int, ...], weight: float, is_centred: bool, digits: int | None
    ) -> str:
        factors = [_number(abs(weight), self._allowed / self.size(term, is_centred), digits)]
        for i, power in Counter(term).items():
            text = self._centred(i, digits) if is_centred else self._variables[i].text
            factors.append(text if power == 1 else f"{text}**{power}")
        return (
            f"{'-' if weight < 0 else '+'} {'*'.join(factors[bool(term and factors[0] == '1') :])}"
        )

    def _centred(self, i: int, digits: int | None) -> str:
        text, reach, centre, _ = self._variables[i]
        if i not in self._centres:
            effect = sum(
                t.count(i) * abs(w) * self.size(t) for t, w in self.terms.items() if i in t
            )
            number = _number(abs(centre), self._allowed * reach / effect, digits)
            sign = "+" if centre < 0 else "-"
            self._centres[i] = f"({text} {sign} {number})" if float(number) else text
        return self._centres[i]


def line(left: str, terms: list[str], function: str = "", suffix: str = "") -> str:
    """`left = function(terms)suffix`, in brackets if it needs them or takes several lines."""
    first, *others = terms or ["+ 0"]
    parts = [first[2:] if first[0] == "+" else "-" + first[2:], *others]
    opening, closing = (f"{function}(", f"){suffix}")
    whole = f"{opening}{' '.join(parts)}{closing}" if function or suffix else " ".join(parts)
    if len(left) + 3 + len(whole) <= _LINE:
        return f"{left} = {whole}"
    rows = parts[:1]
    for part in parts[1:]:
        if len(rows[-1]) + len(part) < _LINE - 4:
            rows[-1] += f" {part}"
        else:
            rows.append(part)
    return "\n    ".join([f"{left} = {opening}", *rows]) + f"\n{closing}"


def _number(value: float, allowed: float, digits: int | None) -> str:
    """With so many digits, or else the fewest that are within `allowed` of the value."""
    if digits is None and value <= allowed:
        return "0"
    tried = (float(f"{value:.{each}g}") for each in ([digits] if digits else range(1, 18)))
    chosen = next((each for each in tried if digits or abs(each - value) <= allowed), value)
    return repr(chosen).removesuffix(".0")
