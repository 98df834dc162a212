"""The artists that `isospan.plot` creates."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from isospan import Isomap, plot
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from shapes import islands, roll

pytestmark = pytest.mark.filterwarnings("ignore:The number of connected components")


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_numeric_color_adds_color_bar(ax):
    X, truth = roll(300)
    model = Isomap().fit(X)
    assert plot.embedding(model, truth[:, 0], ax=ax) is ax
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), model.embedding_)
    np.testing.assert_array_equal(ax.collections[0].get_array(), truth[:, 0])
    assert len(ax.figure.axes) == 2


@pytest.mark.parametrize("container", [list, pd.Series, pd.Categorical])
def test_legend_labels_are_literal_text(ax, container):
    labels = [r"$\bad{ $", "<b>", "_hidden"]
    plot.embedding(Isomap().fit(roll(30)[0]), container(labels * 10), ax=ax)
    assert get_legend_labels(ax) == labels


def test_bridges_have_their_own_line_and_legend_entry(ax):
    model = Isomap(n_neighbors=5).fit(islands(4))
    plot.embedding(model, model.component_labels_, edges=True, ax=ax)
    assert [len(line.get_xdata()) // 3 for line in ax.lines] == [model.graph_.nnz // 2 - 3, 3]
    assert get_legend_labels(ax) == ["bridge", "0", "1", "2", "3"]


def test_one_component_is_drawn_against_the_row(ax):
    plot.embedding(Isomap(n_components=1).fit(roll(30)[0]), ax=ax)
    np.testing.assert_array_equal(ax.collections[0].get_offsets()[:, 1], np.arange(30))


def test_decimation_retains_outlier(ax):
    model = Isomap(landmarks=20).fit(np.vstack([roll(80_000)[0], [0, 300, 0]]))
    plot.embedding(model, edges=True, ax=ax)
    drawn = ax.collections[0].get_offsets()
    assert len(drawn) < 50_000
    assert (drawn == model.embedding_[-1]).all(axis=1).any()


def test_residual_variance_plots_model_curve(ax):
    model = Isomap(n_components=4).fit(roll(300)[0])
    plot.residual_variance(model, ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_data(), [[1, 2, 3, 4], model.residual_variance()])


def test_auto_components_curve_extends_past_elbow(ax):
    model = Isomap(n_neighbors=10, n_components="auto").fit(roll(1000)[0])
    curve, elbow_line = plot.residual_variance(pickle.loads(pickle.dumps(model)), ax).lines
    assert list(curve.get_xdata()) == list(range(1, 9))
    assert list(curve.get_ydata()[:2]) == list(model.residual_variance())
    assert max(curve.get_ydata()[2:]) < 0.1 * curve.get_ydata()[0]
    assert list(elbow_line.get_xdata()) == [2, 2]


def test_color_of_wrong_length_raises(ax):
    with pytest.raises(ValueError, match=r"shape \(30,\)"):
        plot.embedding(Isomap().fit(roll(30)[0]), [1, 2], ax=ax)


@pytest.mark.parametrize(
    ("color", "span"),
    [
        (np.arange(30).astype("datetime64[D]"), 29),
        (np.linspace(0, 1, 30).astype(object), 1),
        (np.ma.masked_greater(np.arange(30.0), 9), 9),
    ],
    ids=["dates", "objects", "masked"],
)
def test_dates_objects_and_masked_values_use_colormap(ax, color, span):
    plot.embedding(Isomap().fit(roll(30)[0]), color, ax=ax)
    assert np.ptp(ax.collections[0].get_clim()) == span


def test_categories_keep_their_order(ax):
    color = pd.Series(pd.Categorical(["low", "high", None] * 10, ["low", "high"]))
    plot.embedding(Isomap().fit(roll(30)[0]), color, ax=ax)
    assert get_legend_labels(ax) == ["low", "high", "missing"]


DAYS = pd.date_range("2020", periods=300, freq="5D")


@pytest.mark.parametrize("dates", [DAYS, pd.Series(DAYS.tz_localize("UTC")), list(DAYS.date)])
def test_date_color_bar_has_date_ticks(ax, dates):
    plot.embedding(Isomap().fit(roll(300)[0]), dates, ax=ax)
    ax.figure.draw_without_rendering()
    assert "2022" in [label.get_text() for label in ax.figure.axes[1].get_yticklabels()]


def test_unused_categories_are_omitted(ax):
    classes = pd.Categorical(np.arange(300) % 3 * 20, categories=range(41))
    plot.embedding(Isomap().fit(roll(300)[0]), classes, ax=ax)
    assert get_legend_labels(ax) == ["0", "20", "40"]


def test_many_labels_get_distinct_colors(ax):
    plot.embedding(Isomap().fit(roll(300)[0]), (np.arange(300) % 30).astype(str), ax=ax)
    ax.figure.draw_without_rendering()
    assert len(np.unique(ax.collections[0].get_facecolors(), axis=0)) == 30


POINTS = np.random.default_rng(0).normal(size=(30, 4))


@pytest.fixture
def ax3d():
    figure = Figure()
    yield figure.add_subplot(projection="3d")
    figure.draw_without_rendering()


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, np.ndarray.tolist])
def test_components_selects_columns_of_array(ax, container):
    plot.embedding(container(POINTS), ax=ax, components=(3, 1))
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), POINTS[:, [3, 1]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("coordinate 4", "coordinate 2")


@pytest.mark.parametrize("color", [None, np.arange(48.0), np.arange(48) % 3, "red"])
def test_3d_axis_draws_third_column(ax3d, color):
    model = Isomap(n_neighbors=5, n_components=3).fit(islands(4))
    plot.embedding(model, color, edges=True, ax=ax3d)
    np.testing.assert_array_equal(np.transpose(ax3d.collections[0]._offsets3d), model.embedding_)
    heights = ax3d.lines[1].get_data_3d()[2]
    assert np.isin(heights[~np.isnan(heights)], model.embedding_[:, 2]).all()


@pytest.mark.parametrize(
    "color", [["red", "#00ff00", "b"] * 10, "teal", (0.1, 0.2, 0.3), np.tile(np.eye(3), (10, 1))]
)
def test_literal_colors_are_unchanged(ax, color):
    plot.embedding(POINTS, color, ax=ax)
    expected = np.broadcast_to(to_rgba_array(color), (30, 4))
    np.testing.assert_array_equal(ax.collections[0].get_facecolors(), expected)
    assert ax.get_legend() is None


@pytest.mark.parametrize("color", [["0", "1"] * 15, pd.Categorical(["red", "white"] * 15)])
def test_color_like_labels_get_legend(ax, color):
    plot.embedding(POINTS, color, ax=ax)
    assert get_legend_labels(ax) == list(color[:2])


@pytest.mark.parametrize("color", [np.arange(48) % 10, np.arange(48) % 20, ["black", "red"] * 24])
def test_bridge_color_differs_from_point_colors(ax, color):
    plot.embedding(Isomap(n_neighbors=5).fit(islands(4)), color, edges=True, ax=ax)
    differences = ax.collections[0].get_facecolors() - to_rgba_array(ax.lines[1].get_color())
    assert np.linalg.norm(differences, axis=1).min() >= 0.4


def test_user_legend_call_keeps_literal_labels(ax):
    plot.embedding(
        Isomap(n_neighbors=5).fit(islands(4)), [r"$\bad{ $", "_hidden"] * 24, edges=True, ax=ax
    )
    ax.legend()
    assert get_legend_labels(ax) == [r"\$\bad{ \$", "\N{ZERO WIDTH SPACE}_hidden", "bridge"]


def test_per_row_options_stay_aligned_after_decimation(ax):
    points = np.random.default_rng(0).random((60_000, 2))
    points[0] = np.nan
    plot.embedding(points, c=points[:, 1], ax=ax, s=points[:, 0], cmap="magma", vmax=2, lw=1)
    markers = ax.collections[0]
    np.testing.assert_array_equal(
        markers.get_offsets().T, [markers.get_sizes(), markers.get_array()]
    )
    assert (markers.cmap.name, markers.norm.vmax, markers.get_linewidth()[0]) == ("magma", 2, 1)


def test_unfilled_marker_has_nonzero_line_width(ax):
    plot.embedding(POINTS, np.arange(30) % 2, ax=ax, marker="x")
    assert ax.collections[0].get_linewidth()[0] > 0


@pytest.mark.parametrize("shape", [(4, 6), (16,), (5, 5, 3)])
@pytest.mark.parametrize("components", [(0, 1), (0,)])
def test_thumbnails_are_centered_on_rows_and_do_not_overlap(ax, shape, components):
    points = roll(250)[1]
    images = np.multiply.outer(np.arange(250), np.ones(shape, int))
    plot.embedding(points, ax=ax, images=images, components=components)
    ax.figure.set_size_inches(3, 7)
    ax.figure.draw_without_rendering()
    boxes = [image.get_window_extent() for image in ax.images]
    assert len(boxes) > 10
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    for image in ax.images:
        center = np.reshape(image.get_extent(), (2, 2)).mean(axis=1)
        np.testing.assert_allclose(center, ax.collections[0].get_offsets()[image.get_array().max()])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"components": (0, 4)}, "counts from 0"),
        ({"components": (0, 1, 2)}, 'projection="3d"'),
        ({"labels": ["a"] * 29}, r"labels must have shape \(30,\), not \(29,\)"),
        ({"edges": True}, "needs a fitted Isomap"),
        ({"images": np.zeros((29, 4, 4))}, "each of 30 rows"),
        ({"images": np.zeros((30, 5))}, r"shape \(5,\)"),
    ],
)
def test_invalid_options_raise_with_cause(ax, options, cause):
    with pytest.raises(ValueError, match=cause):
        plot.embedding(POINTS, ax=ax, **options)


def test_shepard_draws_all_pairs_of_small_fit(ax):
    model = Isomap().fit(roll(40)[0])
    plot.shepard(model, ax=ax)
    pairs = ~np.eye(40, dtype=bool)
    expected = [model.dist_matrix_[pairs], cdist(model.embedding_, model.embedding_)[pairs]]
    drawn = ax.collections[0].get_offsets()
    assert cdist(np.transpose(expected), drawn).min(axis=1).max() < 1e-6
    assert len(drawn) == 40 * 39


@pytest.mark.parametrize(
    ("color", "expected"),
    [
        (["m", "w"] * 15, ["m", "w"]),
        (["C1", "C11", "C2"] * 10, ["C1", "C11", "C2"]),
        (pl.Series(["white", "red"] * 15, dtype=pl.Categorical), ["red", "white"]),
        (pl.Series(["red", None] * 15, dtype=pl.Enum(["white", "red"])), ["red", "missing"]),
        (pl.Series(["red", "tan"] * 15, dtype=pl.Enum(["tan", "red"])), ["tan", "red"]),
    ],
)
def test_color_abbreviations_and_polars_categories_are_labels(ax, color, expected):
    plot.embedding(POINTS, color, ax=ax)
    assert get_legend_labels(ax) == expected
    assert len(np.unique(ax.collections[0].get_facecolors(), axis=0)) == len(expected)


@pytest.mark.parametrize("library", [pd, pl])
def test_series_name_is_literal_title_of_color_bar_and_legend(library):
    name, figure = r"$\bad{ $", Figure()
    left, right = figure.subplots(1, 2)
    plot.embedding(POINTS, library.Series(POINTS[:, 0]).rename(name), ax=left)
    plot.embedding(POINTS, library.Series(["a", "b"] * 15).rename(name), ax=right)
    figure.draw_without_rendering()
    assert figure.axes[2].get_ylabel() == right.get_legend().get_title().get_text() == name


@pytest.mark.parametrize("projection", [None, "3d"])
@pytest.mark.parametrize("layout", [None, "constrained"])
def test_bridge_legend_does_not_overlap_color_bar(projection, layout):
    ax = Figure(layout=layout).add_subplot(projection=projection)
    model = Isomap(n_neighbors=5, n_components=3).fit(islands(4))
    plot.embedding(model, np.arange(48.0), edges=True, ax=ax)
    ax.figure.draw_without_rendering()
    assert not ax.get_legend().get_window_extent().overlaps(ax.figure.axes[1].get_tightbbox())


@pytest.mark.parametrize("projection", [None, "3d"])
def test_labels_never_overlap(projection):
    ax = Figure().add_subplot(projection=projection)
    plot.embedding(roll(300)[0], ax=ax, labels=[f"row number {row}" for row in range(300)])
    assert ax.texts[0].get_text() == "row number 0"
    for size in [ax.figure.get_size_inches(), (3, 3)]:
        ax.figure.set_size_inches(size)
        ax.figure.draw_without_rendering()
        boxes = [text.get_window_extent() for text in ax.texts if text.get_visible()]
        assert len(boxes) > 5
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_labels_are_literal_and_by_position_and_skip_missing_values(ax):
    points = np.column_stack([[0, 1, 2, 3, 4, 5, np.nan], range(7)])
    labels = pd.Series([r"$\bad{ $", None, pd.NA, np.nan, "", 0, "x"], index=range(6, -1, -1))
    plot.embedding(points, ax=ax, labels=labels)
    assert [(text.get_text(), *text.xy) for text in ax.texts] == [(r"$\bad{ $", 0, 0), ("0", 5, 5)]
