"""`save` and `load`: a zip archive of one JSON document and the arrays that it names."""

import io
import json
import zipfile
from typing import IO, Any

import numpy as np

from mercer.files.streams import FileName, replacing
from mercer.storage.values import decode, encode

VERSION = 1
_DOCUMENT = "model.json"


def save(model: Any, path: FileName) -> None:
    """Store an estimator, a `TableModel`, a kernel, or a pipeline of scalers and an estimator.

    The file holds data only, so a kernel or a scorer that is a Python function is refused.
    """
    arrays: dict[str, Any] = {}
    document = {"format": "mercer", "version": VERSION, "model": encode(model, arrays)}
    # Not compressed: measurements hardly shrink, and take thirty times as long to write.
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        with archive.open(_DOCUMENT, "w") as member:
            member.write(json.dumps(document, indent=1, allow_nan=False).encode())
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=array.nbytes > 2**30) as member:
                np.save(member, array, allow_pickle=False)


def load(path: FileName) -> Any:
    """What `save` stored, in this version of mercer or any earlier one."""
    with open(path, "rb") as file:
        start = file.read(8)
        if start == b"svm_type":
            raise ValueError(f"{path} is a model in LIBSVM's format. mercer-svm-predict reads it.")
        if not start.startswith(b"PK"):
            raise ValueError(f"{path} is not a mercer model file.")
        try:
            version, model = _read(file)
        except Exception as error:  # Damage can show in any part that reads or checks the file.
            raise ValueError(
                f"{path} is damaged, or not a mercer model file ({type(error).__name__}: {error})."
            ) from error
    if version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer mercer. This one reads up to "
            f"version {VERSION}: upgrade it."
        )
    return model


def _read(file: IO[bytes]) -> tuple[int, Any]:
    with zipfile.ZipFile(file) as archive:
        document = json.loads(archive.read(_DOCUMENT))
        if document["format"] != "mercer" or document["version"] < 1:
            raise ValueError("unknown format")
        if document["version"] > VERSION:
            return document["version"], None

        def array(name: str) -> Any:
            # Read whole, so that its checksum is verified.
            return np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)

        return document["version"], decode(document["model"], array)
