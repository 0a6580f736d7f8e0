"""Comparisons and plots of the table that `cross_validate` returns."""

from itertools import cycle

import numpy as np
import pandas as pd
from scipy import stats

from dcq.pipeline.types import BokehFigure
from dcq.support.errors import DCQError, check_choice

_ALPHA = 0.05


def relative_f1(
    scores: pd.DataFrame, baseline: str | None = None, score: str = "f1"
) -> pd.DataFrame:
    """Divide each run's F1 by that of a model with one cluster, in the same fold.

    A ratio near 1 means that dividing the texts cost little.

    Parameters
    ----------
    scores : pandas.DataFrame
        The result of `cross_validate`. It must include runs with one cluster.
    baseline : str, default=None
        The name of the model whose run with one cluster is the divisor. None compares each model
        with its own such run.
    score : str, default="f1"
        The column to compare.

    Returns
    -------
    scores : pandas.DataFrame
        A copy of `scores`, with the ratio in a new column "relative_f1".

    Examples
    --------
    >>> import pandas as pd
    >>> from dcq import relative_f1
    >>> scores = pd.DataFrame({
    ...     "model": "dcq", "n_clusters": [1, 1, 4, 4], "fold": [0, 1, 0, 1],
    ...     "f1": [0.8, 0.5, 0.6, 0.5],
    ... })
    >>> relative_f1(scores)["relative_f1"].round(2).tolist()
    [1.0, 1.0, 0.75, 1.0]
    """
    whole, keys = scores[scores["n_clusters"] == 1], ["model", "fold"]
    if baseline is not None:
        whole, keys = whole[whole["model"] == baseline], ["fold"]
    undivided = scores[keys].merge(whole[[*keys, score]], how="left", on=keys)[score]
    if undivided.isna().any():
        raise DCQError("relative F1 needs runs with one cluster; include 1 in n_clusters")
    return scores.assign(relative_f1=scores[score] / undivided.to_numpy())


def paired_test(scores: pd.DataFrame, baseline: str, score: str = "f1") -> pd.DataFrame:
    """Test whether each model's score differs from a baseline's, fold by fold.

    The test is two-sided, and allows for the overlap of the folds' training sets.

    Parameters
    ----------
    scores : pandas.DataFrame
        The result of `cross_validate`.
    baseline : str
        The name of the model to compare with. If it was run with several numbers of clusters,
        each run is compared with the baseline's that has as many.
    score : str, default="f1"
        The column to compare.

    Returns
    -------
    results : pandas.DataFrame
        A row for each "model" and "n_clusters", with the mean score, its mean "difference" from
        the baseline's, the "p_value", and whether that is "significant" at the 5% level.

    References
    ----------
    Nadeau and Bengio's corrected t-test.

    Examples
    --------
    >>> import pandas as pd
    >>> from dcq import paired_test
    >>> scores = pd.DataFrame({
    ...     "model": ["old"] * 3 + ["new"] * 3, "n_clusters": 1, "fold": [0, 1, 2] * 2,
    ...     "f1": [0.70, 0.72, 0.71, 0.80, 0.83, 0.80],
    ... })
    >>> paired_test(scores, baseline="old")[["model", "difference", "significant"]]
      model  difference  significant
    0   old         0.0        False
    1   new         0.1         True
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


def plot_scores(scores: pd.DataFrame, score: str = "f1", **options: object) -> BokehFigure:
    """Plot a score against the number of clusters, with a dot per fold and a line per model.

    Parameters
    ----------
    scores : pandas.DataFrame
        The result of `cross_validate`.
    score : str, default="f1"
        The column to plot.
    **options
        Passed to ``bokeh.plotting.figure``.

    Returns
    -------
    plot : bokeh.plotting.figure
        The figure, which ``bokeh.io.show`` displays.

    Examples
    --------
    >>> import pandas as pd
    >>> from dcq import plot_scores
    >>> scores = pd.DataFrame({
    ...     "model": "dcq", "n_clusters": [1, 1, 4, 4], "fold": [0, 1, 0, 1],
    ...     "f1": [0.8, 0.5, 0.6, 0.5],
    ... })
    >>> plot_scores(scores, title="F1 by clusters").title.text
    'F1 by clusters'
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
