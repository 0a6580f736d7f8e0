"""Comparisons and plots of the table that `cross_validate` returns."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from dcq.support.errors import DCQError, check_choice

_ALPHA = 0.05


def relative_f1(
    scores: pd.DataFrame, baseline: str | None = None, score: str = "f1"
) -> pd.DataFrame:
    """Add a column relative_f1: F1 over that of one model on all rows, in the same fold.

    That model is each one's own run with one cluster, or the run of the model named `baseline`.
    """
    whole, keys = scores[scores["n_clusters"] == 1], ["model", "fold"]
    if baseline is not None:
        whole, keys = whole[whole["model"] == baseline], ["fold"]
    undivided = scores[keys].merge(whole[[*keys, score]], how="left", on=keys)[score]
    if undivided.isna().any():
        raise DCQError("relative F1 needs runs with one cluster; include 1 in n_clusters")
    return scores.assign(relative_f1=scores[score] / undivided.to_numpy())


def paired_test(scores: pd.DataFrame, baseline: str, score: str = "f1") -> pd.DataFrame:
    """Test each model against `baseline` at 95%, fold by fold, with as many clusters.

    It is Nadeau and Bengio's corrected t-test, which allows for the overlap of the training sets.
    """
    check_choice("baseline", baseline, scores["model"].unique())
    reference, keys = scores[scores["model"] == baseline], ["n_clusters", "fold"]
    if reference["n_clusters"].nunique() == 1:
        keys = ["fold"]
    paired = scores.merge(reference[[*keys, score]].rename(columns={score: "reference"}), on=keys)
    rows = []
    for (model, n_clusters), runs in paired.groupby(["model", "n_clusters"], sort=False):
        gaps, n = runs[score] - runs["reference"], len(runs)
        error = max(np.sqrt((1 / n + 1 / (n - 1)) * gaps.var()), 1e-15)
        p_value = 2 * stats.t.sf(abs(gaps.mean()) / error, n - 1)
        rows.append((model, n_clusters, runs[score].mean(), gaps.mean(), p_value, p_value < _ALPHA))
    return pd.DataFrame(
        rows, columns=["model", "n_clusters", score, "difference", "p_value", "significant"]
    )


def plot_scores(scores: pd.DataFrame, score: str = "f1", **options: Any) -> Any:
    """A Bokeh figure of `score` against the number of clusters: a dot per fold, a line per model.

    `options` go to `bokeh.plotting.figure`.
    """
    from bokeh.palettes import Category10
    from bokeh.plotting import figure

    check_choice("score", score, scores.columns)
    look = {"width": 700, "height": 380, "x_axis_label": "clusters", "y_axis_label": score}
    plot = figure(x_axis_type="log", **(look | options))
    plot.xaxis.ticker = sorted(scores["n_clusters"].unique().tolist())
    plot.xaxis.major_label_overrides = {k: str(k) for k in plot.xaxis.ticker.ticks}
    for (model, runs), colour in zip(scores.groupby("model", sort=False), cycle(Category10[10])):
        means = runs.groupby("n_clusters")[score].mean()
        style = {"color": colour, "legend_label": str(model)}
        plot.scatter(
            runs["n_clusters"].to_numpy(), runs[score].to_numpy(), alpha=0.35, size=5, **style
        )
        plot.line(means.index.to_numpy(), means.to_numpy(), line_width=2, **style)
    plot.legend.click_policy = "hide"
    plot.add_layout(plot.legend[0], "right")
    return plot
