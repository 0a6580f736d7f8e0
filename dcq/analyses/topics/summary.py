"""What is known of a model's topics, as plain values that a file can hold."""

from typing import NamedTuple

import pandas as pd

from dcq.dashboard.board import Figures


class Summary(NamedTuple):
    sizes: list[int]
    terms: list[list[str]]
    examples: list[list[str]]
    n_sampled: int  # The distinct texts that were clustered.
    n_textless: int
    encoder: str | None  # The name of the one that was used.
    is_number_chosen: bool  # Whether dcq chose the number of topics.

    def without_examples(self) -> Summary:
        return self._replace(examples=[[] for _ in self.sizes])

    def as_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "topic": range(len(self.sizes)),
                "size": self.sizes,
                "terms": list(map(list, self.terms)),
                "examples": list(map(list, self.examples)),
            }
        )

    def figures(self, may_quote: bool) -> Figures:
        """Give what the live page shows. Words of the texts are left out unless it `may_quote`."""
        terms = self.terms if may_quote else [[] for _ in self.sizes]
        return {"topics": [list(pair) for pair in zip(self.sizes, terms, strict=True)]}
