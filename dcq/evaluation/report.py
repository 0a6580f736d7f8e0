"""A model's scores, with the ways to print them and to save them as a page."""

from os import PathLike

from dcq.evaluation.printing import as_html, as_text
from dcq.evaluation.scores import Scores
from dcq.support.terminal import printable


class Report(Scores):
    """What `DCQClassifier.evaluate` returns. Print it, or read its attributes and tables.

    `precision`, `recall` and `f1` are those of the positive class if there are two classes, and
    otherwise macro averages. With several labels per text, `accuracy` counts the texts that got
    exactly their labels.
    """

    def to_html(
        self, path: str | PathLike, examples: bool = False, *, data: str = "", model: str = ""
    ) -> None:
        """Write one self-contained page, which calls the texts `data` and the model `model`.

        It quotes texts only with `examples`: the surest mistakes, and one for each cluster.
        """
        from dcq.evaluation.page import write_report  # Bokeh is slow to import.

        write_report(self, path, examples, data, model)

    def to_text(self, verbose: bool = False) -> str:
        """What printing gives. `verbose` adds the timings, and a table of even one cluster."""
        return printable(as_text(self, verbose))

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return as_html(self)
