"""Choosing a batch of texts to label: a random sample, and texts that are doubtful and varied.

The second part follows Zhdanov (2019), "Diverse mini-batch active learning": keep the texts with
the least margin, cluster them with k-means, and take the text nearest to each centre.
"""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dcq.analyses.suggesting_candidates import Offered, draw_candidates
from dcq.conquer.prediction import Prediction
from dcq.corpus.labels import Labels
from dcq.corpus.verified_groups import load_beside
from dcq.divide.k_means import fit_k_means, n_distinct
from dcq.divide.lsa import lsa_vectors
from dcq.pipeline.model import Model
from dcq.pipeline.predictor import Predictor
from dcq.pipeline.settings import seed_of
from dcq.pipeline.types import Texts
from dcq.running.run import Run
from dcq.support.columns import GROUP, REPRESENTATIVE, ROW, TEXT
from dcq.support.errors import DCQError, check_count
from dcq.text.inputs import in_chunks, is_dask, is_frame, text_table

MAX_BATCH = 5_000  # The time of k-means grows with the square of the batch.
# Five batches of 200 then have the 200 random rows that calibration needs. A tenth gained no F1.
_RANDOM_FRACTION = 0.2
# So many of the most doubtful texts are clustered for each one that is chosen. It is Zhdanov's
# value, and on Banking77 it did better than 2.5, 5 or 18.
_DOUBTFUL_PER_TEXT = 10
# A model scores so many texts for each one that is chosen. The doubtful sixth of those is varied,
# whereas the most doubtful of millions would mostly be texts that say nothing.
_SCORED_PER_TEXT = 60
# These bound the time. An encoder reads only about 100 texts a second on each core.
_MAX_SCORED, _MAX_ENCODED = 50_000, 2_000
# With no model, a cluster has about this many texts, which is enough to have a typical one.
_CLUSTERED_PER_TEXT, _MAX_CLUSTERED = 25, 20_000
_CHARACTERS_COMPARED = 1_000  # The start of a long text shows its subject.
_N_ITERATIONS = 10  # Of k-means, whose centres need only be spread out.
_LEAST_PROBABILITY = 1e-9
# Macro-F1 on skewed corpora peaks when probabilities are divided by prevalence to this power.
_FAVOUR_FOR_RARE = 0.75


def suggest(
    texts: Texts,
    model: Predictor | None = None,
    n: int = 200,
    *,
    exclude: Texts | None = None,
    random_state: int | np.random.RandomState | None = 0,
) -> pd.DataFrame:
    """Choose the texts that are most worth labelling next, out of core.

    A fifth of the batch is a random sample of the rows. With no model, the rest are typical texts
    from all parts of the corpus. With one, they are varied texts of which the model is unsure. No
    text is blank, or a duplicate of another in the batch.

    Parameters
    ----------
    texts : array-like of str, frame or Dask collection
        The texts to choose from, in any form that `DCQClassifier.fit` takes.
    model : DCQClassifier or Predictor, default=None
        The model that was trained on the labels so far. Its training texts are not offered, as far
        as it remembers them: it keeps short hashes of up to 8,192 from each fit or update. One
        other text in 64 matches those by chance and is passed over, unless `exclude` has all the
        training texts.
    n : int, default=200
        The size of the batch, at most 5,000. If fewer texts are left, all are given, with a
        warning.
    exclude : array-like of str, frame or Dask collection, default=None
        The texts that were offered or labelled already, or a list of the earlier batches. Neither
        they nor their duplicates are offered. They must fit in memory.
    random_state : int, RandomState or None, default=0
        The seed. The same seed and inputs give the same batch.

    Returns
    -------
    batch : pandas.DataFrame
        The rows in a random order, indexed by their position in `texts`. The columns are "text",
        and "representative", which flags the random sample. Pass those flags to
        `DCQClassifier.fit`, so that its scores and probabilities hold for the whole corpus.

    References
    ----------
    Zhdanov, 2019, "Diverse mini-batch active learning".

    Examples
    --------
    >>> from dcq import DCQClassifier, generate_corpus, suggest
    >>> corpus = generate_corpus(1_000, seed=1)
    >>> first = suggest(corpus["text"], n=100)
    >>> first.columns.tolist(), len(first)
    (['text', 'representative'], 100)
    >>> labels = corpus["label"].to_numpy()[first.index]  # A person would supply these.
    >>> model = DCQClassifier().fit(first["text"], labels, representative=first["representative"])
    >>> second = suggest(corpus["text"], model, n=100, exclude=first["text"])
    >>> len(first.index.intersection(second.index))
    0
    """
    if not (model is None or isinstance(model, Predictor)):
        raise DCQError(
            "model must be a fitted DCQClassifier, a Predictor or None, not "
            f"{type(model).__name__}; open a saved model with dcq.load"
        )
    fitted = None if model is None else model.model_
    batch = choose_batch(texts, fitted, n, exclude, seed_of(random_state))
    rows = pd.Index(batch[ROW].to_numpy(), name="row")
    return batch.select([TEXT, REPRESENTATIVE]).to_pandas().set_axis(rows)


def choose_batch(
    texts: Texts,
    model: Model | None,
    n: int,
    exclude: Texts | None,
    seed: int,
    columns: Sequence[str] = (),
) -> pa.Table:
    """Give the batch with the columns ROW and REPRESENTATIVE, and with `columns` of a frame."""
    check_count("n", n, 1, MAX_BATCH)
    offered = Offered.of(_in_memory(exclude), model)
    n_random = max(1, round(_RANDOM_FRACTION * n))
    n_chosen = n - n_random
    with Run("suggest") as run:
        needed = () if model is None else model.columns
        corpus = load_beside(run, offered.texts, texts, list(dict.fromkeys([*columns, *needed])))
        n_candidates = _n_candidates(model, n_chosen)
        random, others, seed = draw_candidates(corpus, offered, n, n_random, n_candidates, seed)
        n_chosen = n - len(random)
        if len(others) > n_chosen:
            if model is not None:
                margins = _margins(_predicted(run, model, others), model.labels)
                order = margins.argsort(kind="stable")
                others = others.take(order[: _DOUBTFUL_PER_TEXT * n_chosen])
            shared = run.broadcast(others[TEXT].combine_chunks())
            (chosen,) = run.compute(run.task("k-means", _varied, shared, n=n_chosen, seed=seed))
            others = others.take(chosen)
    batch = pa.concat_tables([random, others], promote_options="permissive").drop_columns(GROUP)
    if len(batch) < n:
        warnings.warn(
            f"the batch has {len(batch):,} texts and not {n:,}, as the other rows are blank, "
            "duplicates, or were offered or labelled already",
            stacklevel=3,
        )
    batch = batch.append_column(REPRESENTATIVE, pa.array(np.arange(len(batch)) < len(random)))
    # Shuffled, the first rows are a fair batch too, should the labelling stop early.
    return batch.take(np.random.default_rng(seed).permutation(len(batch)))


def _in_memory(texts: Texts | None) -> pa.Array:
    if isinstance(texts, list | tuple) and any(map(is_frame, texts)):  # These are batches.
        return pa.concat_arrays(list(map(_in_memory, texts)))
    given = texts.compute() if is_dask(texts) else texts  # type: ignore[union-attr]
    return text_table([] if given is None else given)[TEXT].combine_chunks()


def _n_candidates(model: Model | None, n_chosen: int) -> int:
    if model is None:
        return min(_CLUSTERED_PER_TEXT * n_chosen, _MAX_CLUSTERED)
    most = max(_MAX_ENCODED, 2 * n_chosen) if model.encodes else _MAX_SCORED
    return min(_SCORED_PER_TEXT * n_chosen, most)


def _predicted(run: Run, model: Model, rows: pa.Table) -> Prediction:
    shared, table = run.broadcast(model), text_table(rows, model.columns)
    parts = [
        run.task("predict", Model.predict_unrouted, shared, run.broadcast(chunk), rows=len(chunk))
        for chunk in in_chunks(table, max_rows=min(model.max_chunk_rows, model.max_batch_rows))
    ]
    return Prediction.concatenate(run.compute(*parts))


def _margins(prediction: Prediction, labels: Labels) -> np.ndarray:
    """Measure how sure the model is of each text.

    That is how far the text is from another answer, in log odds, where the answer is the one that
    suits macro-F1. With several labels, a text teaches something of each, so their doubts add up.
    Doubt about a class with few labels counts for more, as it gains more from another.
    """
    stated = prediction.probabilities.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    log_sizes = np.log1p(labels.counts)[prediction.candidates]
    if labels.multilabel:
        return -(stated * (1 - stated) * np.exp(-_FAVOUR_FOR_RARE * log_sizes)).sum(axis=1)
    totals = np.bincount(prediction.candidates.ravel(), stated.ravel())
    scores = np.log(stated) - _FAVOUR_FOR_RARE * np.log1p(totals)[prediction.candidates]
    best_two = scores.argsort(axis=1, kind="stable")[:, -2:]
    scores, log_sizes = (np.take_along_axis(table, best_two, 1) for table in (scores, log_sizes))
    return scores[:, -1] - scores[:, 0] + log_sizes.mean(axis=1)


def _varied(texts: pa.Array, n: int, seed: int) -> np.ndarray:
    """Cluster the texts into `n` clusters, and give the position of each one's most typical."""
    vectors = lsa_vectors(pc.utf8_slice_codeunits(texts, 0, _CHARACTERS_COMPARED), seed)
    # With more clusters than distinct vectors, scikit-learn would warn.
    fitted = fit_k_means(vectors, min(n, n_distinct(vectors)), seed, max_iter=_N_ITERATIONS)
    clusters, centres = fitted.labels_, fitted.cluster_centers_
    distances = np.square(vectors - centres[clusters]).sum(axis=1)
    order = distances.round(5).argsort(kind="stable")
    # Texts with equal vectors can leave clusters empty. The first other texts make up for those.
    nearest = order[~pd.Index(clusters[order]).duplicated()]
    return np.r_[nearest, np.setdiff1d(np.arange(len(texts)), nearest)][:n]
