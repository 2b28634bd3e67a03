"""The `mercer` command, from a user's file to its outputs."""

import gzip
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from python_calamine import CalamineWorkbook
from sklearn.svm import SVC
from tables import CLEAN, HEADER, ROWS, attempt, changed, read_csv, refusal, run, text_of, write

import mercer
from mercer.files import reading

KINDS = [row[-1] for row in ROWS]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plants")
    report = run("fit", write(folder / "train.csv", CLEAN), "-t", "kind", "-o", folder / "model")
    write(folder / "report", report)
    return folder


@pytest.fixture
def model(folder):
    return folder / "model"


@pytest.fixture
def predicted(folder, tmp_path):
    run("predict", folder / "model", folder / "train.csv", "-o", tmp_path / "clean.csv")
    return [row["prediction"] for row in read_csv(tmp_path / "clean.csv")]


def fit(tmp_path, content, *options):
    path = write(tmp_path / "own.csv", content)
    return json.loads(run("fit", path, "-o", tmp_path / "own", "--json", *options))


def test_fit_says_what_it_did(folder):
    report = (folder / "report").read_text()
    for part in "Read 60 rows of 5 columns", "'id': identifier", "1 missing number", "Certified":
        assert part in report
    assert "Baseline: 33.3% (always the commonest class)" in report


def test_the_model_is_the_svm_of_the_prepared_rows(tmp_path):
    fit(tmp_path, CLEAN, "-t", "kind", "-C", 3, "--gamma", 0.2)
    numbers = np.array([[float(cell or "nan") for cell in row[1:3]] for row in ROWS])
    numbers = np.where(np.isnan(numbers), np.nanmedian(numbers, axis=0), numbers)
    soils = [[row[3] == soil for soil in ("", "clay", "peat", "sandy loam")] for row in ROWS]
    X = np.hstack([(numbers - numbers.mean(axis=0)) / numbers.std(axis=0), soils])
    expected = SVC(C=3, gamma=0.2, tol=1e-9).fit(X, KINDS).decision_function(X)
    found = mercer.load(tmp_path / "own").decision_function(tmp_path / "own.csv")
    assert_allclose(found, expected, atol=1e-6)


def test_the_score_is_not_flattered_by_tuning():
    random, scores = np.random.default_rng(0), []
    for _ in range(6):
        table = {f"x{k}": random.normal(size=60) for k in range(8)} | {"y": np.arange(60) % 2}
        fitted = mercer.TableModel("y").fit(table)
        scores.append((fitted.score_.value, fitted.cv_results_["mean_test_score"].max()))
    honest, flattered = np.mean(scores, axis=0)
    assert honest < 0.55 < flattered


def test_a_large_table_is_tuned_on_a_sample(tmp_path):
    facts = fit(tmp_path, text_of([HEADER, *ROWS * 4]), "-t", "kind", "--tune-rows", 120)
    assert "Tuned on a sample of 120 rows." in facts["notes"]
    assert facts["rows"] == 240


def test_rare_classes_and_tiny_tables_still_fit(tmp_path):
    facts = fit(tmp_path, CLEAN + "999,40,9000,clay,oak\n", "-t", "kind")
    assert (facts["classes"], facts["score"]["rows"]) == (["fern", "moss", "oak", "reed"], 60)
    assert fit(tmp_path, "a,b,y\n0,0,n\n0,1,y\n1,0,y\n1,1,n\n", "-t", "y")["score"] is None
    assert mercer.load(tmp_path / "own").predict(tmp_path / "own.csv").tolist() == list("nyyn")


def test_every_row_comes_out_as_it_went_in(folder, predicted, tmp_path):
    assert np.mean(np.array(predicted) == KINDS) > 0.95
    rows = [list(row.values())[:-1] for row in read_csv(tmp_path / "clean.csv")]
    assert rows == ROWS


@pytest.mark.parametrize(
    "content",
    [
        [[row[3], "extra", row[2], row[1]] for row in [HEADER, *ROWS]],
        text_of([["ID", "Height", "mass_g", "Soil"], *(row[:-1] for row in ROWS)], ";"),
        ROWS,
        [row[:-1] for row in ROWS],
    ],
    ids=["reordered", "renamed", "no header", "no header or target"],
)
def test_columns_are_matched(content, model, predicted, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_batch_rows", lambda width: 7)
    run("predict", model, write(tmp_path / "new.csv", content), "-o", tmp_path / "out.csv")
    assert [row["prediction"] for row in read_csv(tmp_path / "out.csv")] == predicted


def test_one_row_to_standard_output(model, tmp_path):
    path = write(tmp_path / "new.csv", "soil,mass g,height\nclay,2900,14\n")
    assert run("predict", model, path) == "soil,mass g,height,prediction\nclay,2900,14,moss\n"


def test_output_formats(folder, model, predicted, tmp_path):
    for name in "o.tsv", "o.csv.gz", "o.parquet", "o.xlsx", "o.csv.zip":
        run("predict", model, folder / "train.csv", "-o", tmp_path / name)
        assert mercer.read_table(tmp_path / name).frame["prediction"].to_list() == predicted
    assert gzip.decompress((tmp_path / "o.csv.gz").read_bytes()).startswith(b"id,height,")
    assert (tmp_path / "o.tsv").read_text().startswith("id\theight\t")
    assert pl.read_parquet(tmp_path / "o.parquet")["height"].dtype == pl.Float64


def test_probabilities(folder, model, tmp_path):
    run("predict", model, folder / "train.csv", "--probabilities", "-o", tmp_path / "o.csv")
    for row in read_csv(tmp_path / "o.csv"):
        chances = {kind: float(row[f"probability_{kind}"]) for kind in set(KINDS)}
        assert sum(chances.values()) == pytest.approx(1)
        assert row["prediction"] == max(chances, key=chances.get)


@pytest.mark.parametrize(
    "labels", [("007", "1.50", "+1"), ("是", "否", "=1+1"), ("-a", "@b", "'=c")]
)
def test_labels_keep_their_spelling_and_text_stays_text(labels, tmp_path):
    rows = changed("kind", lambda _, k: labels[k % 3], changed("id", lambda _, k: f"=A{k}"))
    rows = [[f"'{cell}" if cell.startswith("'") else cell for cell in row] for row in rows]
    fit(tmp_path, [["=id", *HEADER[1:]], *rows], "-t", "kind", "--task", "classify")
    for name in "o.csv", "o.xlsx":
        run("predict", tmp_path / "own", tmp_path / "own.csv", "-o", tmp_path / name)
        assert set(mercer.read_table(tmp_path / name).frame["prediction"]) == set(labels)
    cells = {cell for row in read_csv(tmp_path / "o.csv") for item in row.items() for cell in item}
    assert [cell for cell in cells if cell[:1] in tuple("=@+-") and cell != "+1"] == []
    head, first, *_ = (
        CalamineWorkbook.from_path(tmp_path / "o.xlsx")
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    assert (head[0], first[0], first[1], first[4]) == ("=id", "=A0", float(ROWS[0][1]), labels[0])


def test_labels_keep_their_type():
    table = {"x": np.linspace(0, 1, 20), "y": np.arange(20) >= 10}
    assert mercer.TableModel("y").fit(table).predict({"x": [0.0, 1.0]}).tolist() == [False, True]


def test_unseen_categories_are_counted(model, tmp_path):
    rows = changed("soil", lambda cell, k: "chalk" if k < 3 else cell)
    path = write(tmp_path / "new.csv", [[*HEADER[:-1], "prediction"], *rows])
    report = run("predict", model, path, "-o", tmp_path / "o.csv")
    assert "unseen in training, in 3 rows: 'chalk'" in report
    assert [row["prediction (input)"] for row in read_csv(tmp_path / "o.csv")] == KINDS


def test_evaluate(model, predicted, tmp_path):
    rows = changed("kind", lambda cell, k: {0: "oak", 1: ""}.get(k, cell + "."))
    path = write(tmp_path / "test.csv", [HEADER, *rows])
    facts = json.loads(run("evaluate", model, path, "--json"))
    assert (facts["rows"], facts["unseen_labels"]) == (58, {"oak": 1})
    assert facts["accuracy"] == np.mean(np.array(predicted[2:]) == KINDS[2:])
    assert (np.sum(facts["confusion"], axis=1).tolist(), facts["baseline"]) == (
        [19, 19, 20],
        20 / 58,
    )
    report = run("evaluate", model, path)
    assert "'reed.' as 'reed'" in report
    assert "1 row with labels that the model never saw, 'oak'" in report
    write(path, [HEADER, *changed("kind", lambda cell, k: "oak")])
    assert "never saw, 'oak'" in refusal("evaluate", model, path)


def test_regression(tmp_path):
    assert fit(tmp_path, CLEAN, "-t", "mass g")["score"]["value"] > 0.7
    run("predict", tmp_path / "own", tmp_path / "own.csv", "-o", tmp_path / "o.csv")
    y, f = np.array(
        [[row["mass g"], row["prediction"]] for row in read_csv(tmp_path / "o.csv")], float
    ).T
    facts = json.loads(run("evaluate", tmp_path / "own", tmp_path / "own.csv", "--json"))
    assert facts["r2"] == pytest.approx(1 - np.mean((y - f) ** 2) / y.var())
    assert facts["mae"] == pytest.approx(np.abs(y - f).mean())
    assert "Only classes" in refusal("predict", tmp_path / "own", tmp_path / "own.csv", "-p")


def test_novelty(tmp_path):
    fit(tmp_path, CLEAN, "--task", "novelty", "-t", "kind")
    path = write(tmp_path / "new.csv", [HEADER, ROWS[1], [1, 90, 2000, "clay", "oak"]])
    assert mercer.load(tmp_path / "own").predict(path).tolist() == ["normal", "novel"]
    facts = json.loads(run("evaluate", tmp_path / "own", path, "--json"))
    assert facts["by_label"] == {"moss": [0, 1], "oak": [1, 1]}


def test_libsvm_format(tmp_path):
    lines = [
        f"{'+1' if k % 2 else '-1'} 3:{k % 2 + k / 100} {2_000_000_000 - k % 3}:1"
        for k in range(40)
    ]
    assert fit(tmp_path, "\n".join(lines))["score"]["value"] == 1
    result = attempt("predict", tmp_path / "own", write(tmp_path / "new", "0 3:1.2 4:7\n0 3:0.1"))
    assert result.out == "label,prediction\n0,+1\n0,-1\n"
    assert "1 value at unseen indices" in result.err


def test_inspect(tmp_path):
    content = "x,y\n0,a\n1,a\n3,b\n7,b\n"
    fit(tmp_path, content, "-t", "y", "--kernel", "linear", "-C", 1, "--no-scale")
    facts = json.loads(run("inspect", tmp_path / "own", "--json"))
    (function,) = facts["functions"]
    assert (facts["kernel"], function["free"], function["bounded"]) == ("x·z", 2, 0)
    assert (function["b"], function["dual_objective"]) == pytest.approx((-2, -0.5))
    vectors = sorted(
        (v["row"], v["sign"], round(v["alpha"], 9)) for v in function["support_vectors"]
    )
    assert vectors == [(3, -1, 0.5), (4, 1, 0.5)]
    fit(tmp_path, content, "-t", "y", "--kernel", "poly", "--gamma", 2, "-C", 1e-6)
    report = run("inspect", tmp_path / "own")
    assert "K(x, z) = (2 x·z + 1)^3" in report
    assert "0 free, 4 bounded" in report


def test_compare(folder):
    options = "-t", "kind", "--kernel", "linear", "--kernel", "chi2", "--json"
    facts = json.loads(run("compare", folder / "train.csv", *options))
    assert [kernel["kernel"] for kernel in facts["kernels"]] == ["linear", "chi2"]
    assert facts["kernels"][0]["score"] > 0.9 > facts["baseline"]["score"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit {data} -o {out}", "--target NAME. There are 'id', 'height'"),
        ("fit {data} -t knd -o {out}", "Did you mean 'kind'?"),
        ("fit {data} -t kind", "Missing option"),
        ("fit {data} -t kind -o {data}", "is an input"),
        ("fit {data} -t kind -o {out}/a/b", "folder does not exist"),
        ("fit {data} -t kind -C -1 -o {out}", "--C must be"),
        ("fit {data} -t kind --nu 0.1 -o {out}", "nu does not apply to --task classify"),
        ("fit {data} -t kind --kernel linear --gamma 1 -o {out}", "linear has no gamma"),
        ("fit {data} -t kind --task regress -o {out}", "'fern' in column 'kind' is not a number"),
        ("fit {data} -t kind --encoding klingon -o {out}", "not a known encoding"),
        ("fit {out} -t kind -o {out}", "does not exist"),
        ("fit {model} -t kind -o {out}", "--encoding gbk"),
        ("predict {data} {model}", "not a mercer model file"),
        ("predict {model} {data} -o {model}", "is an input"),
        ("predict {model} {data} -o {out}.json", "name it .csv"),
        ("predict {model} {short} -o {out}.csv", "lacks the column 'soil'"),
        ("compare -t kind", "need a DATA file"),
        ("plot tube {model} {data} -o {out}.png", "needs a regression"),
        ("train", "No such command"),
    ],
)
def test_mistakes(arguments, cause, folder, tmp_path):
    short = write(tmp_path / "short.csv", [row[:3] for row in [HEADER, *ROWS]])
    names = {"data": folder / "train.csv", "model": folder / "model", "out": tmp_path / "out"}
    assert cause in refusal(*(word.format(short=short, **names) for word in arguments.split()))
    assert [path.name for path in tmp_path.iterdir()] == ["short.csv"]
    assert names["data"].read_text() == CLEAN


def test_help_loads_no_heavy_library():
    code = "import sys, mercer.cli, mercer.cli.libsvm; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_real_files(data_folder, tmp_path):
    files, model = data_folder / "files", tmp_path / "model"
    for name, options, least in (
        ("penguins.csv", ["-t", "species"], 0.97),
        ("wdbc_kaggle.csv", ["-t", "diagnosis"], 0.96),
        ("watermelon3_0_Ch.csv", ["-t", "好瓜", "--encoding", "gbk"], 0.5),
        ("adult.data.gz", ["-t", "15", "-C", "1", "--gamma", "0.05"], 0.84),
    ):
        facts = json.loads(run("fit", files / name, *options, "-o", model, "--json"))
        assert least < facts["score"]["value"] < 1
    facts = json.loads(run("evaluate", model, files / "adult-test.csv.gz", "--json"))
    assert (facts["rows"], round(facts["accuracy"], 2)) == (16_281, 0.86)
