"""Finding the topics whose share of the texts changes over time.

For each topic, the stretch of periods in which it stands out most is found by Kulldorff's scan
statistic (1997), which is a likelihood ratio for its share within the stretch and outside it.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import xlogy
from scipy.stats import chi2

from dcq.analyses.topics.counting import COLUMNS, TOPIC

_MAX_BOUNDS = 200  # A longer series is scanned in steps of several periods.
_FALSE_ALARMS = 0.01  # The chance of any finding among texts whose topics do not change.
_MIN_RATIO = 1.5  # Among millions of texts, even a trivial change is significant.


class Change(NamedTuple):
    """A topic's share is `inside` from period `first` to `last`, and `outside` elsewhere."""

    topic: int
    first: int
    last: int
    inside: float
    outside: float
    evidence: float

    def sentence(self, periods: pd.Index) -> str:
        names, is_last = period_names(periods), self.last == len(periods) - 1
        inside, outside = f"{self.inside:.1%}", f"{self.outside:.1%}"
        if is_last:
            return f"It rose from {outside} of the texts to {inside}, from {names[self.first]} on."
        if not self.first:
            return (
                f"It fell from {inside} of the texts to {outside}, from {names[self.last + 1]} on."
            )
        return (
            f"It rose to {inside} of the texts on {names[self.first]}, and fell back on "
            f"{names[self.last + 1]}. At other times it was {outside}."
        )


def period_names(periods: pd.Index) -> list[str]:
    """Write the periods' starts, with their times only if any is not at midnight."""
    starts = pd.DatetimeIndex(periods)
    return list(starts.strftime("%Y-%m-%d" if starts.is_normalized else "%Y-%m-%d %H:%M"))


def tables_by_column(counts: pd.DataFrame) -> dict[Hashable, pd.DataFrame]:
    """For each column that the texts were grouped by, add up sizes as groups by topics."""
    return {
        name: counts.groupby([name, TOPIC], dropna=False)["size"].sum().unstack(TOPIC, fill_value=0)
        for name in counts.columns
        if name not in COLUMNS
    }


def over_time(tables: dict[Hashable, pd.DataFrame]) -> tuple[Hashable, pd.DataFrame] | None:
    """Pick the first table whose groups are dates, less the texts that have no date."""
    for name, table in tables.items():
        if isinstance(table.index, pd.DatetimeIndex) and table.index.notna().any():
            return name, table[table.index.notna()]
    return None


def changes(sizes: np.ndarray) -> list[Change]:
    """List the clear changes in a table of periods by topics, the strongest first."""
    n_periods, n_topics = sizes.shape
    bounds = np.unique(np.linspace(0, n_periods, _MAX_BOUNDS).round().astype(int))
    starts, stops = (bounds[places] for places in np.triu_indices(len(bounds), 1))
    running = np.vstack([np.zeros(n_topics), sizes.cumsum(axis=0)])
    totals = running.sum(axis=1)
    n_inside, n_all = totals[stops] - totals[starts], totals[-1]
    least = chi2.isf(_FALSE_ALARMS / (len(starts) * n_topics), 1)  # Bonferroni's correction.
    found = []
    for topic, of_topic in enumerate(running.T):
        hits, all_hits = of_topic[stops] - of_topic[starts], of_topic[-1]
        inside, outside = hits / n_inside, (all_hits - hits) / (n_all - n_inside).clip(1)
        evidence = 2 * (
            _log_likelihood(hits, n_inside)
            + _log_likelihood(all_hits - hits, n_all - n_inside)
            - _log_likelihood(all_hits, n_all)
        )
        best = np.argmax(evidence * (inside > _MIN_RATIO * outside))
        if evidence[best] > least and inside[best] > _MIN_RATIO * outside[best]:
            figures = inside[best], outside[best], evidence[best]
            found.append(Change(topic, starts[best], stops[best] - 1, *figures))
    return sorted(found, key=lambda change: -change.evidence)


def _log_likelihood(hits: np.ndarray, n_texts: np.ndarray) -> np.ndarray:
    """Give the binomial log-likelihood at the observed share."""
    return xlogy(hits, hits) + xlogy(n_texts - hits, n_texts - hits) - xlogy(n_texts, n_texts)
