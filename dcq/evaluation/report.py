"""A model's scores, with the ways to print them and to save them as a page."""

from dcq.evaluation.printing import as_html, as_text
from dcq.evaluation.scores import Scores
from dcq.pipeline.types import FilePath
from dcq.support.terminal import printable


class Report(Scores):
    """A model's scores on labelled texts. Print it, or read its attributes and tables.

    Get one from `DCQClassifier.evaluate` or ``DCQClassifier.validation_``, and not by calling this
    class. In Jupyter it displays as tables.

    Attributes
    ----------
    accuracy : float
        The fraction of the texts that were predicted right. With several labels per text, those
        are the texts that got exactly their labels.
    precision : float
        The precision of the positive class if there is one, and otherwise the macro average.
    recall : float
        The recall, of the same class or average.
    f1 : float
        The F1 score, of the same class or average.
    scope : str
        What those three describe: "macro", or the positive class. That is by default the greater
        of two classes.
    intervals : dict of str to tuple
        The 95% intervals of "accuracy" (Wilson's) and of "f1" (by resampling).
    macro : dict of str to float
        "precision", "recall" and "f1", averaged over the classes that were met or predicted.
    micro : dict of str to float
        The same scores from the counts of all classes together.
    per_class : pandas.DataFrame
        Each class's "precision", "recall", "f1" and "support". An undefined score is NaN.
    worst_classes : pandas.DataFrame
        `per_class` by rising F1, without the classes that no text has.
    confusions : pandas.DataFrame
        The number of "texts" with each "truth" and wrong "predicted" label, commonest first. It
        is empty with several labels per text.
    precision_at_k : dict of int to float
        For k up to 5, the fraction of each text's k likeliest classes that are true. It is empty
        unless there are over five classes.
    per_cluster : pandas.DataFrame
        Each cluster's sizes and scores, and how many of the shared model's predictions it changed.
    shared : dict of str to float, or None
        The scores of the shared model alone. It is None for a model with an `estimator`.
    with_repeats : dict of str to float
        The scores to expect on rows as they come, some of which repeat training texts. They
        differ from the other scores only in a validation, where those are for new texts.
    abstaining : dict of str to float, or None
        With `min_precision`, the "coverage" and the "precision" of the answers that are given.
        The other scores count the withheld answers too.
    seen_share : float
        Roughly what fraction of the texts were training rows.
    calibration_curve : pandas.DataFrame
        For ten bins of probability, the number of "cases", their mean "stated" probability, and
        the fraction "observed" to be true. Empty bins are left out.
    calibration_error : float
        The expected calibration error, which is the mean gap in `calibration_curve`.
    precision_recall_curve : pandas.DataFrame
        The "precision" and "recall" at each "threshold" of probability.
    n_rows : int
        The number of texts that were scored.
    classes : list
        The model's classes, and then any other labels that were met.
    multilabel : bool
        Whether a text can have several labels.
    is_validation : bool
        Whether the rows are those that training held out.
    cluster_sizes : list of int
        The number of training rows in each cluster.
    choices : dict of str to tuple
        The model's ``choices_``.
    seconds : dict of str to float
        Task time by stage, added over cores. "fit" and "test" are time on the clock.

    Examples
    --------
    >>> from dcq import DCQClassifier
    >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
    >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
    >>> report = model.evaluate(["great day", "awful film"], ["good", "bad"])
    >>> report.per_class  # doctest: +NORMALIZE_WHITESPACE
           precision  recall   f1  support
    label
    bad          1.0     1.0  1.0        1
    good         1.0     1.0  1.0        1
    """

    def to_html(
        self,
        path: FilePath,
        examples: bool = False,
        *,
        data: str = "",
        model: str = "",
        training_data: str = "",
    ) -> None:
        """Write the report as one self-contained page, with its tables and plots.

        Parameters
        ----------
        path : str or path-like
            Where to write.
        examples : bool, default=False
            Whether to quote texts: the 20 most confident mistakes, and a training text for each
            cluster if the model was trained in this process. The strongest terms are shown anyway.
        data : str, default=""
            What the page calls the texts that were scored, such as the name of their file.
        model : str, default=""
            What the page calls the model.
        training_data : str, default=""
            What the page calls the data that the model was trained on. By default it is the name
            that ``dcq train`` recorded in the model, if any.

        Examples
        --------
        >>> from dcq import DCQClassifier
        >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
        >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
        >>> report = model.evaluate(["great day", "awful film"], ["good", "bad"])
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     report.to_html(f"{folder}/report.html", data="two reviews")
        """
        from dcq.evaluation.page import write_report  # Bokeh is slow to import.

        write_report(self, path, examples, data, model, training_data)

    def to_text(self, verbose: bool = False) -> str:
        """Format the report as plain text, as printing it does.

        Parameters
        ----------
        verbose : bool, default=False
            Whether to add the micro average, the confusions, the clusters, the settings that
            training chose, and the timings.

        Returns
        -------
        text : str
            The tables, with any warnings first.

        Examples
        --------
        >>> from dcq import DCQClassifier
        >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
        >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
        >>> report = model.evaluate(["great day", "awful film"], ["good", "bad"])
        >>> report.to_text().splitlines()[0]
        "Scores on 2 texts (precision, recall and F1 are those of class 'good')"
        """
        return printable(as_text(self, verbose))

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return as_html(self)
