"""Reading and replacing the parameters of a frozen dataclass, under scikit-learn's names."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

from mercer.runtime.rules import Rule, check_rules


@dataclass(frozen=True)
class Parameters:
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name. With `deep`, those of a part too, as `part__name`."""
        found = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        for name, part in list(found.items()):
            if deep and isinstance(part, Parameters):
                found |= {f"{name}__{inner}": value for inner, value in part.get_params().items()}
        return found

    def replace(self, **parameters: Any) -> Self:
        """A copy with other parameters, named as in `get_params`."""
        current = self.get_params(deep=False)
        changes = {name: value for name, value in parameters.items() if name in current}
        nested: dict[str, dict[str, Any]] = {}
        for name in parameters.keys() - changes:
            own, _, inner = name.partition("__")
            if not isinstance((current | changes).get(own), Parameters):
                raise ValueError(
                    f"Invalid parameter {name!r} for the kernel {self!r}. Valid parameters are: "
                    f"{sorted(self.get_params())}."
                )
            nested.setdefault(own, {})[inner] = parameters[name]
        for own, inner_changes in nested.items():
            changes[own] = (current | changes)[own].replace(**inner_changes)
        return dataclasses.replace(self, **changes)

    def __sklearn_clone__(self) -> Self:
        return self

    def _require(self, **rules: Rule) -> None:
        check_rules(type(self).__name__, vars(self), rules)
