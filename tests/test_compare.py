import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_diabetes, make_circles
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from toys import problem_for

from mercer import SVC, SVR, compare
from mercer.cli import main
from mercer.kernels import Gaussian, Linear
from mercer.selection.comparison import Comparison, Trial
from mercer.selection.plan import Plan, guess_task


def comparison(**scores):
    trials = [Trial(name, np.array(values)) for name, values in scores.items()]
    return Comparison(trials, Trial("baseline", 0.5 + 0 * trials[0].scores), 1 / 3)


def test_the_p_value_and_interval_are_students_with_a_wider_error():
    a, b = [0.90, 0.93, 0.91, 0.95, 0.92], [0.89, 0.90, 0.91, 0.92, 0.90]
    result, wider = comparison(a=a, b=b), np.sqrt(1 + 5 / 3)
    widened = stats.ttest_rel(a, b).statistic / wider
    assert result.p_value(result["b"]) == pytest.approx(2 * stats.t.sf(widened, 4))
    assert_allclose(
        result.interval(result["a"]), stats.t.interval(0.95, 4, np.mean(a), wider * stats.sem(a))
    )


@pytest.mark.parametrize(
    ("gain", "verdict"),
    [
        ([0, 0, 0, 0], "a tie between plain and fancy; plain is the simplest."),
        ([0.02, -0.01, 0.01, 0], "a tie between plain and fancy; plain is the simplest."),
        ([0.1, 0.11, 0.09, 0.1], "fancy wins."),
        ([-0.25] * 4, "plain wins."),
    ],
)
def test_verdicts(gain, verdict):
    assert comparison(plain=[0.75] * 4, fancy=np.add(0.75, gain)).verdict == verdict


def test_circles_need_a_curved_boundary():
    X, y = make_circles(150, noise=0.1, factor=0.4, random_state=0)
    result = compare(X * [1000, 0.001], np.array(["out", "in"])[y])
    assert result.choice.name == "quadratic"
    assert result["linear"] not in result.leaders
    assert result.baseline.score == 0.5
    assert set(result["Gaussian"].parameters) == {"C", "gamma"}
    assert str(result).endswith(result.verdict)


def test_tuning_does_not_flatter_noise():
    random = np.random.default_rng(0)
    result = compare(random.normal(size=(80, 30)), np.arange(80) % 2, ["linear", "rbf"])
    assert not result.beats_baseline
    assert "baseline" in result.verdict


def test_scaling_is_fitted_on_the_training_rows():
    X, y = problem_for(SVR, 100)
    X[:20] *= 5
    expected = cross_val_score(make_pipeline(StandardScaler(), SVR(gamma=1)), X, y, cv=KFold(5))
    assert_allclose(compare(X, y, [SVR(gamma=1)], cv=KFold(5)).best.scores, expected)


def test_a_regression_on_whole_numbers():
    result = compare(*load_diabetes(return_X_y=True), ["rbf", "linear"], cv=5)
    assert (result.scoring, result.choice.name) == ("r2", "linear")
    assert 0.4 < result.best.score < 0.55


@pytest.mark.parametrize(
    ("y", "task"),
    [
        ([3, 5, 3, 5], "classify"),
        ([0.5, 1, 0.5, 1], "regress"),
        (range(50), "regress"),
        (list(range(26)) * 10, "classify"),
    ],
)
def test_the_task_is_guessed(y, task):
    assert guess_task(np.array(y)) == task


def test_an_ambiguous_task_is_asked_about():
    with pytest.raises(ValueError, match="classes or a quantity"):
        guess_task(np.arange(18, 80).repeat(12))


def test_rows_of_a_group_stay_together():
    random = np.random.default_rng(0)
    groups = np.arange(240) // 6
    X, y = random.normal(size=(40, 5))[groups] + 0.01 * random.normal(size=(240, 5)), groups % 2
    assert compare(X, y, "rbf", cv=5).best.score > 0.95
    assert not compare(X, y, "rbf", cv=5, groups=[f"g{g}" for g in groups]).beats_baseline
    with pytest.raises(ValueError, match="group on both sides"):
        compare(X, y, cv=list(KFold(3, shuffle=True, random_state=0).split(X)), groups=groups)
    plan = Plan.of(y, "classify", groups, 0)
    places, splits = plan.tuning_splits(np.arange(240), 100)
    assert all(not set(groups[places[a]]) & set(groups[places[b]]) for a, b in splits)


def test_a_rare_class_counts_equally_and_needs_three_rows():
    X, _ = problem_for(SVC, 200)
    y = np.where(X[:, 0] > np.sort(X[:, 0])[-4], "rare", "common")
    result = compare(X, y, "linear", tune_rows=60)
    assert (result.scoring, result.baseline.score) == ("balanced_accuracy", 0.5)
    assert len(result.best.scores) == 9
    y[X[:, 0].argmax()] = "common"
    with pytest.raises(ValueError, match="Class 'rare' has too few rows"):
        compare(X, y)


def test_frames_strings_and_histograms():
    X, y = problem_for(SVC, 90)
    frame = pd.DataFrame(np.abs(X), columns=list("abcd")).assign(d=y + 0.1 * np.abs(X[:, 0]))
    kernels = {"d": Linear().on("d"), "a": Gaussian().on("a"), "chi2": "chi2"}
    assert compare(frame, y, kernels, cv=3).choice.name == "d"
    strings = [f"{row % 7}{'ab' if label else 'ba'}{row % 3}cd" for row, label in enumerate(y)]
    assert compare(strings, y, cv=3).best.score == 1


def test_the_classic_experiment():
    result = CliRunner().invoke(main, ["compare"])
    assert result.exit_code == 0
    rows = re.findall(r"^(linear|Gaussian) +([\d.]+) ", result.output, re.MULTILINE)
    assert [float(score) for _, score in rows] == pytest.approx(
        [0.952, 0.942, 0.97, 0.97], abs=7e-3
    )
    assert re.search(r"Verdict: a tie between linear.* and Gaussian", result.output)


def test_a_contenders_bad_parameter_is_named():
    X, y = make_circles(60, random_state=0)
    with pytest.raises(ValueError, match="gamma"):
        compare(X, y, {"listed": SVC(gamma=[1, 2])})
