"""The `NumericValue` type, and the rules for when one value is a valid restatement of another."""

from dataclasses import dataclass
from math import isclose
from typing import Literal

from app.evidence.numeric.units import get_conversion_factor

Hedge = Literal["about", "over", "under"]

# Maximum rounding error, as a fraction of the source value.
_MAX_UNHEDGED_RELATIVE_ERROR = 0.05
_MAX_HEDGED_RELATIVE_ERROR = 0.12
_MAX_BOUND_RELATIVE_ERROR = 0.25


@dataclass(slots=True)
class NumericValue:
    """A number at `text[start:end]`, with its sign, scale and unit. Each end of a range is one instance."""

    start: int
    end: int
    value: float
    unit: str | None = None
    """An ISO currency code, "%" or another unit. A bare "$" is parsed as USD."""
    digits: str = ""
    """The number as written, without scale or unit; empty if it was spelled out."""
    precision: float = 1.0
    """The place value of the last significant digit: 100,000 for both "1.2M" and "1,200,000"."""
    scale: float = 1.0
    alternative_value: float | None = None
    """The value under German separator conventions, for "1.200" or "1,234 Mio."."""
    hedge: Hedge | None = None
    in_range: bool = False
    is_label: bool = False
    """True if the number is an identifier or ordinal, not a quantity: "Python 3.11", "A320", "4th"."""
    is_ambiguous: bool = False
    """True for a word that is often not a quantity: "one", "first", "both"."""

    @property
    def is_year(self) -> bool:
        return self.unit is None and self.scale == 1 and len(self.digits) == 4 and 1000 <= self.value < 2200

    def matches_value(self, source: NumericValue, factor: float = 1.0) -> bool:
        """Return whether this value equals `source` times `factor`, exactly or within the rounding
        tolerance.

        Different units are converted. The caller decides whether a missing unit matters.
        """
        if self.unit and source.unit and self.unit != source.unit:
            if (ratio := get_conversion_factor(source.unit, self.unit)) is None:
                return False
            factor *= ratio
        if {self.hedge, source.hedge} == {"over", "under"}:
            return False
        if (self._is_version or source._is_version) and not (self.unit or self.hedge) and self.scale == 1:
            return f"{source.digits}.".replace(",", ".").startswith(f"{self.digits}.".replace(",", "."))
        amount = abs(source.value) * factor
        if isclose(abs(self.value), amount) or self._is_rounded_from(amount):
            return True
        if self.alternative_value and isclose(self.alternative_value, amount):
            return True
        return bool(source.alternative_value and isclose(abs(self.value), source.alternative_value * factor))

    @property
    def _is_version(self) -> bool:
        return self.is_label and "." in self.digits and self.alternative_value is None

    def _is_rounded_from(self, amount: float) -> bool:
        """Return whether this value is a valid rounding of `amount`, given its hedge and precision."""
        if self.is_label or (self.is_year and not (self.hedge and self.precision >= 100)):
            return False
        error = abs(self.value) - amount
        if (self.hedge == "over" and error < 0) or (self.hedge == "under" and error > 0):
            return abs(error) < self.precision and abs(error) <= _MAX_BOUND_RELATIVE_ERROR * amount
        if self.hedge == "about":
            return abs(error) <= self.precision / 2 and abs(error) <= _MAX_HEDGED_RELATIVE_ERROR * amount
        # Without a hedge, "50" is exact, whereas "12%", "1.2M" and "1,200,000" are treated as rounded.
        precision = (
            self.precision if self.precision >= 1000 and self.scale == 1 else min(self.precision, self.scale)
        )
        return (
            not self.hedge
            and abs(error) <= precision * 0.500001
            and abs(error) <= _MAX_UNHEDGED_RELATIVE_ERROR * amount
        )
