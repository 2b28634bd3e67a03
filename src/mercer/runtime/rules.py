"""Rules for parameters: a test, and what to tell the user who fails it."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

Test = Callable[[Any], bool]
Rule = tuple[Test, str]


def real(holds: Test) -> Test:
    return lambda value: isinstance(value, (float, int, Real)) and holds(value)


def whole(holds: Test) -> Test:
    return lambda value: isinstance(value, (int, Integral)) and holds(value)


def one_of(*names: str) -> Test:
    return lambda value: isinstance(value, str) and value in names


def either(*tests: Test) -> Test:
    first, rest = tests[0], either(*tests[1:]) if tests[1:] else None
    return first if rest is None else lambda value: first(value) or rest(value)


def is_none(value: Any) -> bool:
    return value is None


FINITE: Rule = real(math.isfinite), "a finite number"
POSITIVE: Rule = real(lambda value: 0 < value < math.inf), "a finite number above 0"
NOT_NEGATIVE: Rule = real(lambda value: 0 <= value < math.inf), "a finite number, 0 or more"
COUNT: Rule = whole(lambda value: value >= 1), "a whole number, 1 or more"


def check_rules(owner: str, parameters: Mapping[str, Any], rules: Mapping[str, Rule]) -> None:
    for name, (holds, wanted) in rules.items():
        if name in parameters and not holds(parameters[name]):
            raise ValueError(
                f"The {name!r} parameter of {owner} must be {wanted}. "
                f"Got {parameters[name]!r} instead."
            )
