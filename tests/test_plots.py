"""The pictures, by what is drawn in them."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_circles
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import CLEAN, run, write
from toys import B_LABELS, B_TARGETS, B, problem_for

import mercer
from mercer import plots
from mercer.plots import style

pytestmark = pytest.mark.filterwarnings("ignore::mercer.GridEdgeWarning")


@pytest.fixture
def ax():
    return Figure().add_subplot()


def line_at(ax, level):
    for drawn in ax.collections:
        if isinstance(drawn, ContourSet) and not drawn.filled and level in drawn.levels:
            path = drawn.get_paths()[list(drawn.levels).index(level)]
            return path.vertices[path.codes != path.CLOSEPOLY]
    raise AssertionError(f"no line at {level}")


def test_the_boundary_is_in_the_datas_own_units(ax):
    X = pd.DataFrame(B * [100, 0.1] + [500, 3], columns=["mass", "length"])
    model = make_pipeline(StandardScaler(), mercer.SVC(C=10)).fit(X, B_LABELS)
    plots.boundary(model, X, B_LABELS, ax=ax)
    for level in -1, 0, 1:
        on_line = pd.DataFrame(line_at(ax, level), columns=X.columns)
        assert_allclose(model.decision_function(on_line), level, atol=0.01)
    assert_array_equal(ax.collections[-1].get_offsets(), X.iloc[np.sort(model[-1].support_)])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mass", "length")


def test_more_features_are_labelled(ax):
    X, y = problem_for(mercer.SVC, 200)
    model = mercer.SVC().fit(X, y)
    assert "projection of 4 columns" in plots.boundary(model, X, y, ax=Figure().gca()).get_title()
    assert "a slice" in plots.boundary(model, X, y, features=(3, 0), ax=ax).get_title()
    rows = np.tile(np.median(X, axis=0), (len(line_at(ax, 0)), 1))
    rows[:, [3, 0]] = line_at(ax, 0)
    assert_allclose(model.decision_function(rows), 0, atol=0.01)


@pytest.mark.parametrize("feature_map", [None, mercer.kernels.Polynomial(2, coef0=0).feature_map])
def test_the_lift_separates_rings(feature_map):
    X, y = make_circles(100, noise=0.05, factor=0.4, random_state=0)
    ax = Figure().add_subplot(projection="3d")
    plots.lift(X * 3 + (0 if feature_map else [40, -7]), y, feature_map=feature_map, ax=ax)
    assert "100.0%" in ax.get_title()


def test_kernels_side_by_side():
    X, y = make_circles(100, noise=0.05, factor=0.4, random_state=0)
    panels = plots.kernels(X, y, ["linear", "rbf"], ax=Figure().subplots(1, 2))
    assert [("100.0%" in panel.get_title()) for panel in panels] == [False, True]


def test_the_heat_map(ax):
    search = mercer.SVCCV(Cs=[10, 1, 100], gammas=[0.1, 1]).fit(B, B_LABELS)
    scores = search.cv_results_["mean_test_score"].reshape(3, 2)
    assert_array_equal(plots.heatmap(search, ax=ax).images[0].get_array(), scores[[1, 0, 2]])


@pytest.mark.parametrize("model", [mercer.SVR(epsilon=0.2), mercer.NuSVR()])
def test_the_tube(model, ax):
    model.fit(B[:, :1], B_TARGETS)
    x, f = plots.tube(model, B[:, :1], B_TARGETS, ax=ax).lines[0].get_data()
    assert_allclose(f, model.predict(x[:, None]))
    free = model.support_[~model.at_bound_[0]]
    width = np.abs(B_TARGETS - model.predict(B[:, :1]))[free].mean()
    edge = ax.collections[0].get_paths()[0].vertices
    assert_allclose(np.abs(edge[:, 1] - model.predict(edge[:, :1])), width, atol=1e-6)


def test_users_text_is_drawn_as_it_is(ax, tmp_path):
    """matplotlib warns of a letter that it has no font for, and fails on a bad formula."""
    labels = ["_a", r"$\frac$"] + ["好瓜"] * bool(style._fallback_fonts())
    y = np.array(labels)[np.arange(40) % len(labels)]
    X = pd.DataFrame(B, columns=labels[-2:])
    plots.save(plots.boundary(mercer.SVC().fit(X, y), X, y, ax=ax).figure, tmp_path / "a.png")
    assert set(labels) < {text.get_text() for text in ax.get_legend().get_texts()}


def test_commands(tmp_path):
    data, model, out = write(tmp_path / "a.csv", CLEAN), tmp_path / "model", tmp_path / "a.png"
    two = write(tmp_path / "two.csv", CLEAN.replace("reed", "fern"))
    run("fit", data, "-t", "kind", "-o", model)
    run("fit", data, "-t", "mass g", "-o", tmp_path / "line")
    pictures = set()
    for arguments in (
        ["boundary", model, data],
        ["boundary", model, data, "--features", "mass g", "height"],
        ["heatmap", model],
        ["kernels", data, "-t", "kind"],
        ["lift", two, "-t", "kind"],
        ["tube", tmp_path / "line", data],
        ["tube", tmp_path / "line", data, "--feature", "height"],
    ):
        run("plot", *arguments, "-o", out)
        assert imread(out).std() > 0.02
        pictures.add(out.read_bytes())
    assert len(pictures) == 7
