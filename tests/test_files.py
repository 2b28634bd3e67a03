"""Files as people save them give the clean file's result, or a message that names the cause."""

import bz2
import csv
import gzip
import lzma
import os
import stat
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal
from tables import CLEAN, HEADER, ROWS, changed, text_of, write

from mercer import read_table
from mercer.files import reading, streams
from mercer.tables.dataset import prepare

EXPECTED = np.array(
    [
        [float(r[1] or "nan"), float(r[2]), ["", "clay", "peat", "sandy loam"].index(r[3])]
        for r in ROWS
    ]
)
TABLE = [HEADER, *ROWS]


def assert_clean(data, target="kind", **options):
    found = prepare(data, target, **options)
    assert_array_equal(found.X, EXPECTED)
    assert found.named_y.tolist() == [row[-1] for row in ROWS]
    return found


def numbers_as(spell):
    def change(cell, _):
        return cell and spell(float(cell))

    return [HEADER, *changed("height", change, changed("mass g", change))]


def european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


SAVED = {
    "clean": CLEAN,
    "semicolons": text_of(TABLE, ";"),
    "tabs": text_of(TABLE, "\t"),
    "bars": text_of(TABLE, "|"),
    "decimal commas": text_of(numbers_as(lambda x: str(x).replace(".", ",")), ";"),
    "quoted decimal commas": text_of(numbers_as(european)),
    "thousands": text_of(numbers_as("{:,}".format)),
    "spaced thousands": text_of(numbers_as(lambda x: european(x).replace(".", "\u202f")), ";"),
    "currency": text_of(numbers_as("${:,}".format)),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "padded": CLEAN.replace(",", " ,  "),
    "quoted and padded": text_of(TABLE, quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    **{f"missing as {m}": CLEAN.replace(",,", f",{m},") for m in ("?", "NA", "#N/A", "null")},
    "blank rows": "\n" + CLEAN.replace("moss\n", "moss\n\n  \n") + ",,,,\n,,,,\n",
    "title": "Plants, by plot\n\n" + CLEAN,
    "padded title": "kind,,,,\nExported,2024,,,\n" + CLEAN,
    "separator line": "sep=;\n" + text_of(TABLE, ";"),
    "trailing column": CLEAN.replace("\n", ",\n"),
    "header's trailing comma": CLEAN.replace("\n", ",\n", 1),
    "rows' trailing comma": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "totals": CLEAN + "Total,800,1e5,,fern\n",
    "footer": CLEAN + "Source: the garden\n",
    "index of a data frame": text_of([["", *HEADER], *([3 * k, *r] for k, r in enumerate(ROWS))]),
    "R's row names": text_of([HEADER, *([k + 1, *row] for k, row in enumerate(ROWS))]),
    "one label in capitals": CLEAN.replace("reed", "REED", 1),
    "names in capitals": CLEAN.replace("kind", "Kind "),
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_text(form, tmp_path):
    assert_clean(write(tmp_path / "plants.csv", SAVED[form]))


@pytest.mark.parametrize("form", ["clean", "title", "decimal commas", "trailing column"])
def test_the_header_is_found_without_a_name_to_go_by(form, tmp_path):
    assert_clean(read_table(write(tmp_path / "plants.csv", SAVED[form])), -1)


def test_batches_join_to_the_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_batch_rows", lambda width: 7)
    path = write(tmp_path / "plants.csv", SAVED["blank rows"])
    assert len(list(reading.read_batches(path))) > 5
    lines = path.read_text().splitlines()
    assert [lines[k - 1].split(",") for k in assert_clean(path).places] == ROWS


@pytest.mark.parametrize("title", ["", "Plants\n"])
def test_no_header(title, tmp_path):
    found = assert_clean(write(tmp_path / "plants", title + text_of(ROWS)), 5, ignore=1)
    assert found.schema.numbers == ["column2", "column3"]


def test_a_wide_table_is_read_as_a_narrow_one(tmp_path):
    rows = [[*row[1:3] * 40, row[-1]] for row in numbers_as("{:,}".format)]
    assert_array_equal(
        prepare(write(tmp_path / "a.csv", rows), "kind").X, np.tile(EXPECTED[:, :2], 40)
    )


def test_a_label_that_is_the_targets_name_is_no_header(tmp_path):
    rows = [[k, k / 4, "fraud" if k == 7 else "fine"] for k in range(20)]
    assert len(prepare(write(tmp_path / "a.csv", [["", "sum", "fraud"], *rows]), "fraud").y) == 20


def test_columns_named_by_numbers(tmp_path):
    table = read_table(
        write(tmp_path / "a.csv", [[0, 1, 2], *([k / 4, k % 3, 1] for k in range(9))])
    )
    assert (table.names, len(table)) == (["0", "1", "2"], 9)


def test_spaces_between_numbers(tmp_path):
    table = read_table(write(tmp_path / "a.txt", " 1.5   2 a\n10.5  20 b\n 3.5   4 a\n"))
    assert table.frame.rows() == [("1.5", "2", "a"), ("10.5", "20", "b"), ("3.5", "4", "a")]


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed(module, tmp_path):
    path = tmp_path / f"plants.csv.{ {gzip: 'GZ', bz2: 'bz2', lzma: 'xz'}[module] }"
    assert_clean(write(path, module.compress(CLEAN.encode())))
    for damaged in path.read_bytes()[:-30], CLEAN:
        with pytest.raises(ValueError, match="damaged, or not compressed"):
            read_table(write(path, damaged))


def test_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "plants.zip", "w") as archive:
        archive.writestr("plants.csv", CLEAN)
        archive.writestr("__MACOSX/._plants.csv", "x")
    assert_clean(tmp_path / "plants.zip")


def test_typed_tables(tmp_path):
    frame = pl.read_csv(CLEAN.encode())
    frame.write_parquet(tmp_path / "plants [1].parquet")
    nullable = pd.read_csv(write(tmp_path / "a.csv", CLEAN)).convert_dtypes()
    for data in frame, frame.to_dict(as_series=False), nullable, tmp_path / "plants [1].parquet":
        assert_clean(data)
    assert_clean(pd.read_csv(tmp_path / "a.csv", dtype={"soil": "category"}))


def test_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "plants.xlsx", {"strings_to_numbers": True}) as book:
        book.add_worksheet("notes").write("A1", "From the garden")
        sheet = book.add_worksheet("plants")
        sheet.write("B2", "A title")
        for k, row in enumerate([HEADER, *changed("mass g", lambda c, _: european(float(c)))]):
            sheet.write_row(k + 3, 1, row)
    assert assert_clean(tmp_path / "plants.xlsx").places[0] == 5
    with pytest.raises(ValueError, match=r"no sheet 'trees'. It has 'notes', 'plants'"):
        read_table(tmp_path / "plants.xlsx", sheet="trees")


def test_cells_merged_downward(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("C2", ["x", 0.5, 1.5, 2.5])
        sheet.write_column("B2", ["kind", "fern"])
        sheet.merge_range("B4:B5", "moss")
    assert read_table(tmp_path / "a.xlsx").frame["kind"].to_list() == ["fern", "moss", "moss"]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_asked_for(encoding, tmp_path):
    path = write(
        tmp_path / "a.csv",
        CLEAN.replace("id", "éé" if "le" not in encoding else "no").encode(encoding),
    )
    with pytest.raises(ValueError, match=r'not UTF-8 text.*encoding="'):
        read_table(path)
    assert_clean(read_table(path, encoding=encoding), ignore=1)


def with_cell(column, text, row=20):
    return [HEADER, *changed(column, lambda cell, k: text if k == row else cell)]


REFUSED = {
    r"line 22: 'tall' in column 'height' is not a number.*missing=\"tall\"": with_cell(
        "height", "tall"
    ),
    "'inf' in column 'height'": with_cell("height", "inf"),
    "'12,5' in column 'height' is not a number": with_cell("height", "12,5"),
    "'unknown' in column 'height'": [
        HEADER,
        *changed("height", lambda c, k: "unknown" if k % 4 else c),
    ],
    "a number with a unit": numbers_as("{} cm".format),
    "could have decimals or thousands": "a,kind\n" + '"1,234",x\n"2,345",y\n' * 5,
    "decimals or thousands": "a;kind\n" + "1.234;x\n2.345;y\n" * 5,
    "line 3 has 6 cells": CLEAN.replace("107,", "107,1,"),
    "line 3: a quote is not closed": CLEAN.replace("moss", '"moss', 1),
    "no rows of data": "",
    "has no rows": text_of([HEADER]),
    "no column 'kind'. Did you mean 'kinds'": CLEAN.replace("kind", "kinds"),
    "only the class 'fern'": [HEADER, *ROWS[::3]],
    "limit is 100,000": "a," * 100_000 + "kind\n",
    "1,500 classes, and the limit is 1,000": [["a", "kind"], *([k, f"k{k}"] for k in range(1500))],
    "10,001 categories": [["a", "kind"], *([f"a{k % 10_001}", k % 2] for k in range(30_000))],
    "no column to learn from .'a': constant": "a,kind\n" + "1,x\n1,y\n" * 5,
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused(message, tmp_path):
    with pytest.raises(ValueError, match=message):
        prepare(write(tmp_path / "a.csv", REFUSED[message]), "kind")


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx"])
def test_not_what_the_name_says(name, tmp_path):
    with pytest.raises(ValueError, match="is not a readable"):
        read_table(write(tmp_path / name, CLEAN))


def test_options_settle_what_is_ambiguous(tmp_path):
    path = write(tmp_path / "a.csv", "a;kind\n" + "1.234;x\n2.345;y\n" * 5)
    assert [prepare(read_table(path, decimal=m), "kind").X[0, 0] for m in ".,"] == [1.234, 1234]
    for marker in "tall", "-999":
        assert_clean(write(path, with_cell("height", marker, row=5)), missing=marker)
    found = prepare(write(path, with_cell("height", "tall")), "kind", categorical="height")
    assert "tall" in found.schema.categories["height"]


def test_number_formats():
    written = ["12%", "(3.5)", "−2", "7-", "€ 1,200.50", "１２", "1e3", "+.5", "1'000"]
    table = reading.as_table({"a": written})
    assert table.strict_numbers("a").tolist() == [0.12, -3.5, -2, -7, 1200.5, 12, 1000, 0.5, 1000]


def test_what_is_left_out_and_why():
    count = 60
    table = {
        "n": range(1, count + 1),
        "PassengerId": 5 + 3 * np.arange(count),
        "name": [f"plant {k}" for k in range(count)],
        "sown": [f"2024-03-{k % 28 + 1:02}" for k in range(count)],
        "empty": [None] * count,
        "same": [4] * count,
        "year": range(1950, 1950 + count),
        "tick": [1, None] * (count // 2),
        "shop_id": np.arange(count) % 4,
        "damage": ["None", "mild", "severe"] * (count // 3),
        "region": ["EU", "NA", "AS", None] * (count // 4),
    }
    found = prepare(table, "region")
    assert found.schema.left_out == {
        "PassengerId": "identifier",
        "name": "identifier or free text",
        "sown": "dates",
        "empty": "empty",
        "same": "constant",
        "n": "row number",
    }
    assert found.schema.numbers == ["year"]
    assert found.schema.categories["damage"] == ["mild", "None", "severe"]
    assert list(found.schema.categories) == ["tick", "shop_id", "damage"]
    assert (found.target.labels, len(found.y)) == (["AS", "EU", "NA"], 45)


def test_case_counts_in_short_codes():
    found = prepare({"x": [0.5, 1.5, 2.5] * 4, "gene": ["AA", "Aa", "aa"] * 4}, "gene")
    assert found.target.labels == ["AA", "Aa", "aa"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = write(tmp_path / "out.csv", "old")

    def fail():
        with streams.write_bytes(path) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["out.csv"])


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_write_keeps_links_and_modes(tmp_path):
    path, link = write(tmp_path / "out.csv", "old"), tmp_path / "link.csv"
    path.chmod(0o600)
    link.symlink_to(path)
    with streams.write_bytes(link) as file:
        file.write(b"new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)
    with pytest.raises(ValueError, match="is an input"):
        streams.require_writable(link, [path])
