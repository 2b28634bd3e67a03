"""LIBSVM's tools, against the originals where those are installed."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from tables import attempt, refusal, run, write
from toys import B_LABELS, L_LABELS, B, L, problem_for

import mercer
from mercer import libsvm
from mercer.cli.libsvm import predict, scale, train

pytestmark = pytest.mark.filterwarnings("ignore::mercer.IndefiniteKernelWarning")
needs_libsvm = pytest.mark.skipif(
    not shutil.which("svm-train"), reason="needs LIBSVM's own tools (Debian's libsvm-tools)"
)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dump(name, X, y, first=1):
    pairs = [[f"{k}:{v!r}" for k, v in enumerate(row, first) if v] for row in np.array(X).tolist()]
    return write(Path(name), "".join(f"{a} {' '.join(b)}\n" for a, b in zip(y, pairs, strict=True)))


def theirs(tool, *arguments):
    return subprocess.check_output([tool, *map(str, arguments)], text=True)


def head(name):
    lines = Path(name).read_text().partition("\nSV\n")[0].splitlines()
    return {line.split()[0]: line.split()[1:] for line in lines}


def figures(log, name):
    return [float(value) for value in re.findall(rf"\b{name} = ([-\d.e]+)", log)]


def make_files(kind, classes):
    X, y = problem_for(mercer.SVC if kind < 2 else mercer.SVR, 260, classes=classes)
    X[np.abs(X) < 0.2] = 0
    y = np.array([-1, 1] if classes == 2 else [7, -2, 3])[y] if kind < 2 else y
    dump("train", X[:200] / 2, y[:200])
    dump("test", np.column_stack([X[200:] / 2, X[200:, :2] / 9]), y[200:])


CASES = [
    *((kind, 2, f"-t {kernel}") for kind in (0, 2, 3, 4) for kernel in range(3)),
    (0, 2, "-t 3 -g 0.05 -r -0.5"),
    (1, 2, "-n 0.7"),
    (1, 3, "-n 0.8 -g 2"),
    (0, 3, "-t 1 -d 2 -r 1 -c 4 -h 0 -m 10"),
    (0, 3, "-w7 3 -w-2 0.5"),
    (3, 2, "-p 0.3 -c 5"),
]


@needs_libsvm
@pytest.mark.parametrize(("kind", "classes", "flags"), CASES)
def test_against_libsvm(kind, classes, flags):
    make_files(kind, classes)
    if kind == 2:  # Around the origin, a one-class model of dot products is zero.
        dump("train", B + 2, [1] * 40), dump("test", B[::-1] * 1.3 + 2, [1] * 40)
    flags = ["-s", kind, "-e", 1e-6, *flags.split()]
    log, their_log = run(*flags, "train", command=train), theirs("svm-train", *flags, "train", "m")
    for name in "obj", "rho", "nu", "C", "epsilon", "nSV", "nBSV":
        assert figures(log, name) == pytest.approx(figures(their_log, name), rel=2e-3, abs=2e-3), (
            name
        )
    own, other = head("train.model"), head("m")
    assert list(own) == list(other)
    assert [own.get(k) for k in ("label", "nr_sv")] == [other.get(k) for k in ("label", "nr_sv")]

    for model in "train.model", "m":
        said = run("test", model, "own", command=predict)
        assert said == theirs("svm-predict", "test", model, "other")
        assert_allclose(np.loadtxt("own"), np.loadtxt("other"), atol=1e-10)


@needs_libsvm
@pytest.mark.parametrize(("kind", "classes"), [(0, 2), (0, 3), (3, 2)])
def test_probabilities_against_libsvm(kind, classes):
    make_files(kind, classes)
    run("-s", kind, "-b", 1, "train", "ours", command=train)
    theirs("svm-train", "-s", kind, "-b", 1, "train", "theirs")
    X, y = libsvm.read_data("test")
    models = [libsvm.read_model(name) for name in ("ours", "theirs")]
    if kind == 0:  # The folds differ, so the sigmoids do too, but not their worth.
        losses = [-np.log(m.probabilities(X)[y[:, None] == m.labels]).mean() for m in models]
        assert losses[0] == pytest.approx(losses[1], rel=0.05)
    else:
        assert models[0].probA == pytest.approx(models[1].probA, rel=0.05)
    for model in ("ours", "theirs") if kind == 0 else ():
        run("-b", 1, "test", model, "own", command=predict)
        theirs("svm-predict", "-b", 1, "test", model, "other")
        own, other = (Path(name).read_text().splitlines() for name in ("own", "other"))
        assert own[0] == other[0]
        # LIBSVM stops its coupling at 0.005 / classes.
        assert_allclose(np.loadtxt(own[1:])[:, 1:], np.loadtxt(other[1:])[:, 1:], atol=5e-3)


@needs_libsvm
def test_precomputed_against_libsvm():
    K = np.exp(-np.square(B[:, None] - B).sum(axis=2))
    dump("train", np.column_stack([np.arange(1, 41), K])[::-1], B_LABELS[::-1], first=0)
    run("-t", 4, "train", "ours", command=train)
    theirs("svm-train", "-t", 4, "train", "theirs")
    said = {theirs("svm-predict", "train", model, "o") for model in ("ours", "theirs")}
    assert said == {run("train", model, "o", command=predict) for model in ("ours", "theirs")}
    assert len(said) == 1


@needs_libsvm
@pytest.mark.filterwarnings("ignore:.*(scaled to 0|stored values)")
@pytest.mark.parametrize("flags", ["", "-l 0", "-l -2 -u 5 -y -1 1"])
def test_scale_against_libsvm(flags):
    make_files(3, 2)

    def assert_same(own, other):
        own, other = (libsvm.read_data(write(Path("scaled"), text)) for text in (own, other))
        assert_allclose(own[0].toarray(), other[0].toarray(), rtol=1e-5)
        assert_allclose(own[1], other[1], atol=1e-14)

    own = run(*flags.split(), "-s", "ours", "train", command=scale)
    assert_same(own, theirs("svm-scale", *flags.split(), "-s", "theirs", "train"))
    own = run("-r", "theirs", "test", command=scale)
    assert_same(own, theirs("svm-scale", "-r", "ours", "test"))


@needs_libsvm
def test_svm_grid_drives_the_trainer():
    make_files(0, 2)
    trainer = shutil.which("mercer-svm-train", path=Path(sys.executable).parent)
    grid = ["-log2c", "3,3,1", "-log2g", "-9,1,10", "-gnuplot", "null", "-out", "null"]
    log = theirs(sys.executable, shutil.which("svm-grid"), *grid, "-svmtrain", trainer, "train")
    C, gamma, rate = map(float, log.splitlines()[-1].split())
    expected = run("-q", "-c", 8, "-g", 2, "-v", 5, "train", command=train)
    assert (C, gamma, [rate]) == (8, 2, figures(expected, "Accuracy"))


def test_cross_validation_holds_rows_out():
    X, y = sp.csr_array(np.random.default_rng(0).normal(size=(80, 5))), np.arange(80) % 2
    options = libsvm.Options(C=100, gamma=5)
    assert_array_equal(libsvm.train(X, y, options).predict(X), y)
    assert np.mean(libsvm.cross_validate(X, y, options) == y) < 0.7
    assert "Cross Validation Mean squared" in run(
        "-s", 3, "-v", 99, dump("a", B, B[:, 0]), command=train
    )
    assert not Path("a.model").exists()


@pytest.mark.parametrize(
    ("X", "labels", "flags"),
    [
        ([[1000000.01], [1000000.03]], ["1", "-1"], "-g 100"),
        ([[0], [1]], ["0.2", "0.7"], ""),
        ([[0], [1]], ["3000000000", "4000000000"], ""),
        (L + 1e8, list(map(str, L_LABELS)), "-t 0"),
        ([[0], [0]], ["1", "1"], ""),
    ],
)
@pytest.mark.filterwarnings("ignore:The training data has only one class")
def test_what_libsvm_gets_wrong(X, labels, flags):
    run(*flags.split(), dump("data", X, labels), command=train)
    run("data", "data.model", "out", command=predict)
    assert Path("out").read_text().split() == labels


def test_a_linear_model_far_from_the_origin():
    X, y = problem_for(mercer.SVR, 200)
    options = libsvm.Options(svm_type=3, kernel_type=0, C=1.1)
    near, far = (libsvm.train(X + shift, y, options).predict(X + shift) for shift in (0, 1e6))
    assert_allclose(far, near, atol=1e-5)


def test_an_untidy_file():
    untidy = "\ufeff# made by hand\r\n\r\n+1 qid:3 2:.5\t1:2 # é\r\n-1   \r\n2e0 4:-1"
    X, y = libsvm.read_data(write(Path("data"), untidy))
    assert X.toarray().tolist() == [[0, 2, 0.5, 0, 0], [0] * 5, [0, 0, 0, 0, -1]]
    assert y.tolist() == [1, -1, 2]


@pytest.mark.parametrize("kernel", range(3))
def test_a_huge_index(kernel):
    write(Path("data"), "1 1:1 2000000000:1\n-1 1:-1 5:1\n")
    run("-t", kernel, "-g", 1, "data", command=train)
    assert "(2/2)" in run("data", "data.model", "out", command=predict)
    assert "2000000000:1 " in run("-l", 0, "data", command=scale)


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ("1 1:1\n2 1:2", "-t rbf", "'-t'"),
        ("1 1:1\n2 1:2", "-t 7", "-t (kernel_type) must be"),
        ("1 1:1\n2 1:2", "-c 0", "-c (C) must be"),
        ("1 1:1\n2 1:2", "-v 1", "-v needs 2 folds"),
        ("1 1:1\n2 1:2", "-t 4", "0:serial_number"),
        ("1 1:1\n2 1:2\n2 1:3", "-s 1 -n 0.9", "nu is infeasible"),
        ("1 1:1\n\n2 1:nan", "", "data, line 3: 'nan' is not a finite number"),
        ("1 1:1\ncat 1:2", "", "line 2: 'cat'"),
        ("1 1:1\n1:2 2:3", "", "line 2: '1:2' does not fit"),
        ("1 1:1 2: 3:1", "", "line 1: '2:' does not fit"),
        ("1,0.5,2\n", "", "line 1: '1,0.5,2'"),
        ("1 1:1 1:2", "", "an index occurs twice"),
        ("1 3000000000:1", "", "past the limit"),
        ("# nothing\n", "", "data is empty"),
    ],
)
def test_mistakes(content, flags, cause):
    assert cause in refusal(*flags.split(), write(Path("data"), content), command=train)
    assert not Path("data.model").exists()


def test_damaged_models_and_ranges():
    run(dump("data", B, B_LABELS), "model", command=train)
    whole = Path("model").read_text()
    for damaged in whole[:-9], whole[:60], whole.rpartition("\n-")[0] + "\n", "":
        write(Path("bad"), damaged)
        assert "bad" in refusal("data", "bad", "out", command=predict)
    assert "-b 1" in refusal("-b", 1, "data", "model", "out", command=predict)
    assert "is an input" in refusal("data", "model", "data", command=predict)
    assert "not a range file" in refusal("-r", "model", "data", command=scale)
    assert "lower limit below" in refusal("-l", 2, "data", command=scale)


def test_the_tools_do_without_scikit_learn():
    code = "import sys; from mercer.libsvm import *; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.filterwarnings("ignore:.*(scaled to 0|stored values)")
@pytest.mark.parametrize(
    ("name", "tuned", "expected"),
    [
        ("svmguide1", "-c 2 -g 2", [66.925, 96.125, 96.875]),
        ("svmguide3", "-c 128 -g 0.125", [2.43902, 12.1951, 87.8049]),
    ],
)
def test_the_guides_figures(name, tuned, expected, data_folder):
    """From Hsu, Chang and Lin, A Practical Guide to Support Vector Classification.

    The guide has 96.15 for 96.125: one row lies 2e-4 from the boundary, and svm-train too gives
    96.125 once -e is 1e-5 or less.
    """
    raw = [data_folder / "files" / (name + end) for end in ("", ".t")]
    scaled = [
        write(Path(flag), attempt(flag, "ranges", path, command=scale).out).resolve()
        for flag, path in zip(("-s", "-r"), raw, strict=True)
    ]
    found = []
    for (known, new), flags in (raw, ""), (scaled, ""), (scaled, tuned):
        run(*flags.split(), "-e", 1e-5, known, "model", command=train)
        found += figures(run(new, "model", "out", command=predict), "Accuracy")
    assert found == expected
