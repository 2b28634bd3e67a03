"""Opening files by name: compressed or not, and written whole or not at all."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, TypeAlias

FileName: TypeAlias = str | os.PathLike[str]

STANDARD = "-"  # Standard input or output.
DAMAGE = EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error


@contextmanager
def _zip_member(file: IO[bytes], mode: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(file) as archive:
        names = [n for n in archive.namelist() if not n.startswith("__MACOSX") and n[-1] != "/"]
        if len(names) != 1:
            raise ValueError(f"{file.name} holds {len(names)} files. Unpack the one to read.")
        with archive.open(names[0]) as member:
            yield member


_COMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _zip_member,
}


def format_suffix(path: FileName) -> str:
    """In lower case, and past that of any compression."""
    name = Path(Path(path).name.lower())
    return Path(name.stem).suffix if name.suffix in _COMPRESSORS else name.suffix


@contextmanager
def read_bytes(path: FileName) -> Iterator[IO[bytes]]:
    unpack = _COMPRESSORS.get(Path(path).suffix.lower())
    with ExitStack() as stack:
        file = sys.stdin.buffer if path == STANDARD else stack.enter_context(open(path, "rb"))
        try:
            yield stack.enter_context(unpack(file, "rb")) if unpack else file
        except (*DAMAGE, OSError) as error:
            if not unpack or getattr(error, "errno", None):
                raise
            raise ValueError(f"{path} is damaged, or not compressed as named: {error}") from None


@contextmanager
def read_text(
    path: FileName, encoding: str | None = None, errors: str = "strict"
) -> Iterator[IO[str]]:
    """Line ends stay as they are, which the csv module needs."""
    with read_bytes(path) as file:
        try:
            text = io.TextIOWrapper(file, encoding or "utf-8-sig", errors, newline="")
        except LookupError:
            raise ValueError(f'encoding="{encoding}" is not a known encoding.') from None
        try:
            yield text
        except UnicodeError:
            raise ValueError(
                f"{path} is not {encoding or 'UTF-8'} text. Give its encoding, such as "
                'encoding="cp1252" (Western Europe), encoding="gbk" (China) or encoding="utf-16".'
            ) from None
        finally:
            text.detach()


def require_writable(path: FileName, inputs: Iterable[FileName | None] = ()) -> None:
    """To be called before long work whose result goes to `path`."""
    if _is_stream(path):
        return
    target = Path(path)
    if target.is_dir():
        raise ValueError(f"{path} is a folder. Give the name of a file to write.")
    if not target.resolve().parent.is_dir():
        raise ValueError(f"Cannot write {path}: its folder does not exist.")
    if not os.access(target if target.exists() else target.resolve().parent, os.W_OK):
        raise ValueError(f"Cannot write {path}: permission denied.")
    if target.exists() and any(n and Path(n).exists() and target.samefile(n) for n in inputs):
        raise ValueError(f"{path} is an input, and would be lost. Write to another file.")


def _is_stream(path: FileName) -> bool:
    """Such as /dev/null or a pipe, which cannot be replaced."""
    target = Path(path)
    if path == STANDARD or str(path) in ("/dev/stdout", "/dev/stderr"):
        return True
    return target.exists() and not (target.is_file() or target.is_dir())


@contextmanager
def replacing(path: FileName) -> Iterator[IO[bytes]]:
    """A file that takes the name only once all of it is on the disk."""
    require_writable(path)
    if _is_stream(path):
        with nullcontext(sys.stdout.buffer) if path == STANDARD else open(path, "ab") as stream:
            yield stream
            stream.flush()
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def write_bytes(path: FileName) -> Iterator[Any]:
    """As `replacing`, and compressed if the name says so."""
    target = Path(path)
    with replacing(path) as file, ExitStack() as stack:
        if target.suffix.lower() == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED))
            yield stack.enter_context(archive.open(target.stem, "w", force_zip64=True))
        elif target.suffix.lower() == ".gz":  # Named here, or it would record the draft's name.
            yield stack.enter_context(gzip.GzipFile(target.name, "wb", 4, file))
        elif pack := _COMPRESSORS.get(target.suffix.lower()):
            yield stack.enter_context(pack(file, "wb"))
        else:
            yield file
