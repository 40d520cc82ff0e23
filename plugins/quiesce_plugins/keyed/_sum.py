"""A sum that is kept exactly, so that taking a row out undoes putting it in."""

import decimal
import math
from collections import Counter
from decimal import Decimal
from typing import Any, Final

from quiesce import InvalidValueError
from quiesce.plugin import Fold

# Every finite float is a whole number of 2 ** -1074.
_SCALE: Final = 1074
# An exact sum takes a digit for every place between its largest and its smallest.
_MOST_PLACES: Final = 10_000
_EXACT: Final = decimal.Context(
    prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN, traps=[]
)


class Sum(Fold):
    def __init__(self) -> None:
        self._integers = 0
        self._scaled = 0
        self._decimals = Decimal(0)
        self._float_count = 0
        # How many decimals have each exponent: the least gives the sum its places.
        self._exponents: Counter[Any] = Counter()
        # How many are "inf", "-inf" and "nan".
        self._special: Counter[str] = Counter()

    def add(self, key: str, value: Any, row: Any) -> None:
        if not isinstance(value, int | float | Decimal):
            found = "None" if value is None else f"of type {type(value).__name__}"
            raise InvalidValueError(f"The row {key!r} is {found}, and only numbers can be summed.")
        if isinstance(value, Decimal) and abs(value.adjusted()) > _MOST_PLACES:
            raise InvalidValueError(
                f"The row {key!r} starts over {_MOST_PLACES:,} digits from the decimal point, "
                "which is too far to be summed exactly."
            )
        self._change(value, 1)

    def remove(self, key: str, value: Any) -> None:
        self._change(value, -1)

    def _change(self, value: int | float | Decimal, sign: int) -> None:
        if isinstance(value, int):
            self._integers += sign * value
        elif isinstance(value, float):
            self._float_count += sign
            if math.isfinite(value):
                numerator, denominator = value.as_integer_ratio()
                self._scaled += sign * numerator << (_SCALE + 1 - denominator.bit_length())
            else:
                self._special[str(value)] += sign
        elif value.is_finite():
            self._exponents[value.as_tuple().exponent] += sign
            self._decimals = _EXACT.fma(value, sign, self._decimals)
        else:
            self._exponents[0] += sign
            self._special["nan" if value.is_nan() else str(float(value))] += sign

    def result(self) -> int | float | Decimal:
        exponents = +self._exponents if self._exponents else ()
        if exponents and self._float_count:
            raise InvalidValueError("Floats and Decimals cannot be summed together.")
        if self._special and (special := +self._special):
            value = sum(float(name) for name in special)
            return Decimal(value) if exponents else value
        if exponents:
            total = _EXACT.add(self._decimals, self._integers)
            return _EXACT.quantize(total, Decimal((0, (1,), min(*exponents, 0))))
        if not self._float_count:
            return self._integers
        scaled = self._scaled + (self._integers << _SCALE)
        try:
            return scaled / (1 << _SCALE)
        except OverflowError:
            return math.inf if scaled > 0 else -math.inf
