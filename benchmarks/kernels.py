"""Each kernel against its best peer, on one core, through the public functions."""

import numpy as np
from kmedoids import fasterpam
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

import dcq
from benchmarks.measuring import measure_call
from benchmarks.peers import is_installed
from dcq.text.tagger import UPOS


def _edit_distances(a, b):
    return cdist(
        a, b, scorer=Levenshtein.distance, dtype=np.min_scalar_type(max(map(len, [*a, *b])))
    )


def _equal_results(ours, theirs):
    expected = ours()  # This also compiles it.

    def check(result):
        np.testing.assert_array_equal(result, expected)
        return {}

    return {"dcq": measure_call(ours, check), "RapidFuzz": measure_call(theirs, check)}


def _letters(tags):
    return ["".join(chr(65 + UPOS.index(tag)) for tag in row) for row in tags.to_pylist()]


def _per_text(function, texts):
    """In seconds per million, so that a slow contestant can be given fewer."""
    timed = measure_call(lambda: function(texts), lambda results: {"texts": len(results)})

    def contestant():
        figures = timed()
        return figures | {"seconds": figures["seconds"] * 1e6 / figures["texts"]}

    return contestant


def kernels(data):
    n, tagger, random = 20_000 if data.is_real else 1_000, dcq.PosTagger(), np.random.default_rng(0)
    texts = data.test["text"][: 10 * n].tolist()
    many = tagger.transform(texts)
    tags, strings = many[:n], _letters(many)
    few = strings[:n]
    yield (
        f"Levenshtein matrix, {n:,} tag sequences",
        _equal_results(lambda: dcq.levenshtein_matrix(tags), lambda: _edit_distances(few, few)),
    )
    joined = "".join(strings)
    long = [
        joined[at : at + random.integers(200, 2001)]
        for at in random.integers(len(joined) - 2000, size=n // 40)
    ]
    yield (
        f"Levenshtein matrix, {len(long)} sequences of 200 to 2,000",
        _equal_results(lambda: dcq.levenshtein_matrix(long), lambda: _edit_distances(long, long)),
    )

    matrix = dcq.levenshtein_matrix(tags)
    medoids, floats = dcq.pam(matrix, 7).medoids, matrix.astype(np.float32).T
    yield (
        f"PAM, {n:,} points, k = 7",
        {
            "dcq": measure_call(lambda: dcq.pam(matrix, 7), lambda found: {"loss": found.loss}),
            "kmedoids": measure_call(
                lambda: fasterpam(floats, 7, random_state=0, n_cpu=1),
                lambda found: {"loss": float(found.loss)},
            ),
        },
    )
    yield (
        f"Nearest of 7 medoids, {len(many):,} sequences",
        _equal_results(
            lambda: dcq.levenshtein_matrix(tags.take(medoids), many).argmin(axis=0),
            lambda: _edit_distances([few[m] for m in medoids], strings).argmin(axis=0),
        ),
    )

    taggers = {"dcq": _per_text(tagger.transform, texts)}
    if is_installed("spaCy"):
        import spacy

        pipeline = spacy.load("en_core_web_sm", exclude=["parser", "ner", "lemmatizer"])
        taggers["spaCy"] = _per_text(lambda some: list(pipeline.pipe(some)), texts[: n // 4])
    yield "Raw text to tags, per million texts", taggers

    model = dcq.DCQClassifier(7).fit(data.train["text"], data.train["label"])
    one_by_one = _per_text(lambda some: [model.predict([text]) for text in some], texts[:1000])
    yield "One text at a time, per million texts", {"dcq": one_by_one}


SECTIONS = {"kernels": kernels}
