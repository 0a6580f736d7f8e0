"""`load`, which reads a saved estimator of any class."""

from typing import overload

from dcq.estimators.classifier import DCQClassifier
from dcq.estimators.topics import TopicModel
from dcq.persistence.archive import read_sections
from dcq.pipeline.schema import PARTS
from dcq.pipeline.types import FilePath, Trusted
from dcq.support.errors import DCQError
from dcq.support.locations import without_secrets

type Saved = DCQClassifier | TopicModel
_CLASSES: dict[str, type[Saved]] = {"DCQClassifier": DCQClassifier, "TopicModel": TopicModel}


@overload
def load(path: FilePath, trusted: Trusted = ()) -> DCQClassifier: ...
@overload
def load[Kind: Saved](path: FilePath, trusted: Trusted = (), *, kind: type[Kind]) -> Kind: ...
def load(path: FilePath, trusted: Trusted = (), *, kind: type | None = None) -> Saved:
    """Read a saved classifier or topic model. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        A file that an estimator's ``save`` wrote, in this release or an earlier one.
    trusted : iterable of type or str, default=()
        Classes of your own that the file may hold, or their dotted names. Those of dcq and
        scikit-learn need not be listed.
    kind : type, default=None
        The class that the model must have, such as `TopicModel`. Any other is then refused, and
        type checkers know the result, which they otherwise take for a `DCQClassifier`.

    Returns
    -------
    model : DCQClassifier or TopicModel
        The fitted estimator, with its parameters and attributes.

    Raises
    ------
    DCQError
        If the file is damaged, is in a newer format, holds a class that is not trusted, or is not
        of the given `kind`.

    See Also
    --------
    load_predictor : Read a model only to predict with it, which starts sooner.

    Examples
    --------
    >>> from dcq import DCQClassifier, load
    >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
    >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.dcq")
    ...     loaded = load(f"{folder}/model.dcq")
    >>> loaded.predict(["so great!"]).tolist()
    ['good']
    """
    model, stored = read_sections(path, ["model", "estimator"], PARTS, trusted)
    name = stored.get("class", "DCQClassifier")
    if name not in _CLASSES:
        raise DCQError(f"{without_secrets(path)} holds a {name}, which needs a newer dcq")
    if kind not in (None, _CLASSES[name]):
        raise DCQError(
            f"{without_secrets(path)} holds a {name}, but a {kind and kind.__name__} is needed here"
        )
    return _CLASSES[name]._restored(model, stored)
