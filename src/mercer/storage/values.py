"""Python values as JSON and arrays. What JSON lacks becomes an object with a "type"."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer.storage import records

_SPARSE = {"csr_array": sp.csr_array, "csr_matrix": sp.csr_matrix}


def encode(value: Any, arrays: dict[str, Any]) -> Any:
    """Arrays go into `arrays`, under the names by which the result refers to them."""

    def typed(kind: str, **fields: Any) -> dict[str, Any]:
        return {"type": kind, **{name: encode(part, arrays) for name, part in fields.items()}}

    match value:
        case np.generic():
            return encode(value.item(), arrays)
        case float() if not math.isfinite(value):
            return typed("float", text=str(value))
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [encode(item, arrays) for item in value]
        case tuple() | range():
            return typed("tuple", items=list(value))
        case slice():
            return typed("slice", items=[value.start, value.stop, value.step])
        case Mapping() if all(type(key) is str for key in value):
            return {"type": "map", "items": {k: encode(v, arrays) for k, v in value.items()}}
        case Mapping():
            return typed("pairs", items=[list(pair) for pair in value.items()])
        case np.ma.MaskedArray():
            return typed("masked", data=value.data, mask=np.ma.getmaskarray(value))
        case np.ndarray() if value.dtype.hasobject:
            return typed("objects", shape=list(value.shape), items=value.ravel().tolist())
        case np.ndarray():
            arrays[name := f"arrays/{len(arrays)}.npy"] = value
            return typed("array", file=name)
        case np.random.RandomState():
            return typed("random_state", state=value.get_state(legacy=False))
    if type(value) in _SPARSE.values():
        parts = {name: getattr(value, name) for name in ("data", "indices", "indptr")}
        return typed(type(value).__name__, shape=list(value.shape), **parts)
    return typed(type(value).__name__, **records.fields_of(value))


def decode(node: Any, array: Callable[[str], Any]) -> Any:
    if isinstance(node, list):
        return [decode(item, array) for item in node]
    if not isinstance(node, dict):
        return node
    if (kind := node["type"]) == "map":
        return {key: decode(item, array) for key, item in node["items"].items()}
    fields = {name: decode(part, array) for name, part in node.items() if name != "type"}
    match kind:
        case "float":
            return float(fields["text"])
        case "tuple":
            return tuple(fields["items"])
        case "slice":
            return slice(*fields["items"])
        case "pairs":
            return dict(fields["items"])
        case "masked":
            return np.ma.MaskedArray(fields["data"], fields["mask"])
        case "objects":
            return np.fromiter(fields["items"], object).reshape(fields["shape"])
        case "array":
            return array(fields["file"])
        case "random_state":
            (random := np.random.RandomState()).set_state(fields["state"])
            return random
        case "csr_array" | "csr_matrix":
            parts = fields["data"], fields["indices"], fields["indptr"]
            (matrix := _SPARSE[kind](parts, tuple(fields["shape"]))).check_format()
            return matrix
    return records.build(kind, fields)
