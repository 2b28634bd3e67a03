"""What every command shares: one line for a mistake or a warning, JSON, and progress."""

import functools
import io
import json
import math
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

_KEYWORDS = (
    "encoding|delimiter|decimal|sheet|target|task|missing|ignore|numeric|categorical|features"
)
_FLAGS = {"header=True": "--header", "header=False": "--no-header", "balanced=True": "--balanced"}
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: object, err: bool = False) -> None:
    """The library's messages name Python's keywords, which are options here."""
    text = re.sub(rf'\b({_KEYWORDS})=(?:"([\w-]+)"|(?="))', r"--\1 \2", str(text))
    text = re.sub(r"The '(\w+)' parameter of \w+", lambda m: f"--{m[1].replace('_', '-')}", text)
    for keyword, flag in _FLAGS.items():
        text = text.replace(keyword, flag)
    # A cell's text must not steer the terminal.
    click.echo(_CONTROL.sub(lambda match: repr(match[0])[1:-1], text), err=err)


def say_json(data: Any, err: bool = False) -> None:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(part) for key, part in value.items()}
        if isinstance(value, list | tuple):
            return [plain(part) for part in value]
        if hasattr(value, "__dataclass_fields__"):
            return plain(vars(value))
        return None if isinstance(value, float) and not math.isfinite(value) else value

    click.echo(json.dumps(plain(data), indent=2), err=err)


def on_terminal() -> bool:
    return sys.stderr.isatty()


@contextmanager
def working(text: str) -> Iterator[Callable[[str], None]]:
    """A spinner, on a terminal only. Gives a function that changes its text."""
    if not on_terminal():
        yield lambda text: None
        return
    from rich.console import Console

    with Console(stderr=True).status(text) as status:
        yield status.update


def _cause(error: Exception) -> str:
    if isinstance(error, click.UsageError):
        hint = f" See {error.ctx.command_path} --help." if error.ctx else ""
        return error.format_message() + hint
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    if isinstance(error, ValueError):
        return str(error)
    return f"{type(error).__name__}: {error} (MERCER_TRACEBACK=1 shows where.)"


class Command(click.Command):
    def main(self, *arguments: Any, **options: Any) -> Any:
        for stream in sys.stdout, sys.stderr:
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                # Each fold of a search may give the same warning.
                once = functools.cache(lambda text: say(f"Warning: {text}", err=True))
                warnings.showwarning = lambda text, *_, **__: once(str(text))
                options["standalone_mode"] = False
                sys.exit(super().main(*arguments, **options))
        except click.Abort:
            say("Interrupted.", err=True)
            sys.exit(130)
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(error.exit_code)
        except Exception as error:
            if os.environ.get("MERCER_TRACEBACK"):
                raise
            say(f"Error: {' '.join(_cause(error).splitlines())}", err=True)
            sys.exit(getattr(error, "exit_code", 1))


class Group(Command, click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)
