"""Vectors of texts that need no pretrained model, by latent semantic analysis.

The method is that of Deerwester et al. (1990): a truncated SVD of the TF-IDF matrix.
"""

import numpy as np
import pyarrow as pa
from scipy import sparse

from dcq.compiled.blas import one_blas_thread
from dcq.conquer.linear.ngrams import BIGRAM, CHAR_NGRAM, N_FAMILIES, WORD, Ngrams
from dcq.conquer.linear.vocabulary import COUNT_BITS, MAX_COUNT, count_buckets, select
from dcq.text.tokens import Tokens, tokenise

# Character 4-grams join the forms of a word, and stand in for words in Thai. Bigrams are the words
# of Chinese, whose tokens are characters; at full weight they cost English titles 5 points of AMI.
_NGRAMS = Ngrams((WORD, BIGRAM, CHAR_NGRAM), bits=24, shortest_char_ngram=4, longest_char_ngram=4)
_WEIGHT_OF_BIGRAMS = 0.5
_MAX_COLUMNS = 80_000  # Rarer n-grams take time, and hardly change the first singular vectors.
_N_DIMENSIONS = 100  # Half as many blur 77 intents, and more add nothing to 10 or 20 subjects.


def lsa_vectors(texts: pa.Array, seed: int) -> np.ndarray:
    """Give each text a unit vector, or zeros if it has no n-gram in common with another."""
    return reduced(tf_idf(tokenise(texts)), seed)


def tf_idf(tokens: Tokens) -> sparse.csr_matrix:
    """Weigh the n-grams that several texts have. Each family has a fixed part of a row's norm."""
    n_rows = tokens.ids.n_rows
    vocabulary = select(count_buckets([tokens], _NGRAMS), _NGRAMS, 0, _MAX_COLUMNS)
    columns, codes, _ = vocabulary.encode(tokens)
    n_texts = np.bincount(columns.values, minlength=max(1, vocabulary.n_columns))
    idf = np.log((n_rows + 1) / n_texts.clip(1), dtype=np.float32) * (n_texts > 1)
    values = (1 + np.log(codes & MAX_COUNT, dtype=np.float32)) * idf[columns.values]
    families = codes >> COUNT_BITS
    parts = columns.row_of_each_value() * N_FAMILIES + families
    values /= np.sqrt(np.bincount(parts, values * values), dtype=np.float32).clip(1e-9)[parts]
    values[families == BIGRAM] *= _WEIGHT_OF_BIGRAMS
    rows = columns.row_of_each_value()
    values /= np.sqrt(np.bincount(rows, values * values), dtype=np.float32).clip(1e-9)[rows]
    matrix = sparse.csr_matrix((values, *columns), (n_rows, len(n_texts)))
    matrix.eliminate_zeros()
    return matrix


def reduced(matrix: sparse.csr_matrix, seed: int) -> np.ndarray:
    """Project the rows on the first singular vectors, found as by Halko et al. (2011).

    scikit-learn's `randomized_svd` also factorises tables that have a row for each n-gram, which
    takes most of its time. Only those with a row for each text are needed here.
    """
    n_dimensions = min(_N_DIMENSIONS, *matrix.shape)
    basis = np.random.default_rng(seed).standard_normal((matrix.shape[0], n_dimensions), np.float32)
    with one_blas_thread():
        for _ in range(3):  # These power iterations sharpen the basis.
            basis = _whitened(matrix @ (matrix.T @ basis), power=-0.5)
        # This is nearly U S^2, of which U S is wanted.
        return unit_rows(_whitened(matrix @ (matrix.T @ basis), power=-0.25))


def _whitened(columns: np.ndarray, power: float) -> np.ndarray:
    """Rotate columns to their principal axes, and scale each by this power of its squared norm."""
    precise = columns.astype(float)
    squares, axes = np.linalg.eigh(precise.T @ precise)
    is_real = squares > 1e-10 * squares[-1]  # The others are errors of rounding.
    scales = np.where(is_real, squares, 1) ** power * is_real
    return (precise @ (axes * scales)).astype(np.float32)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
