"""A small table of made-up plants, and running the commands on files."""

import csv
import io
from dataclasses import dataclass

import numpy as np
from click.testing import CliRunner

from mercer.cli import main

_random = np.random.default_rng(0)
_KINDS = np.arange(60) % 3
HEADER = ["id", "height", "mass g", "soil", "kind"]
ROWS = [
    [
        str(100 + 7 * row),
        f"{10 + 4 * kind + _random.normal():.2f}",
        f"{2000 + 900 * (kind == 1) + 150 * _random.normal():.1f}",
        ["clay", "sandy loam", "peat"][_random.integers(3)],
        ["fern", "moss", "reed"][kind],
    ]
    for row, kind in enumerate(_KINDS)
]
ROWS[5][1] = ROWS[8][3] = ""


def text_of(rows, delimiter=",", **options):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, lineterminator="\n", **options).writerows(rows)
    return buffer.getvalue()


CLEAN = text_of([HEADER, *ROWS])


def changed(column, change, rows=ROWS):
    """The rows, with `change(cell, row's number)` in one column."""
    k = HEADER.index(column)
    return [[*row[:k], change(row[k], n), *row[k + 1 :]] for n, row in enumerate(rows)]


def write(path, content):
    content = content if isinstance(content, str | bytes) else text_of(content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_csv(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@dataclass
class Result:
    code: int
    out: str
    err: str


def attempt(*arguments, command=main):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    return Result(result.exit_code, result.stdout, result.stderr)


def run(*arguments, command=main):
    result = attempt(*arguments, command=command)
    assert result.code == 0, result.err
    return result.out


def refusal(*arguments, command=main):
    """The one line with which the command fails."""
    result = attempt(*arguments, command=command)
    assert result.code != 0
    (line,) = result.err.splitlines()
    assert "TRACEBACK" not in line
    return line
