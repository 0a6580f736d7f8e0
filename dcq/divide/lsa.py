"""Vectors of texts that need no pretrained model: latent semantic analysis (Deerwester, 1990)."""

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from dcq.compiled.blas import one_blas_thread
from dcq.conquer.linear.ngrams import CHAR_NGRAM, WORD, Ngrams
from dcq.conquer.linear.vocabulary import MAX_COUNT, count_buckets, select
from dcq.text.tokens import Tokens, tokenise


def lsa_vectors(texts: pa.Array, seed: int) -> np.ndarray:
    """Give each text a unit vector, or zeros if it has no n-gram in common with another."""
    matrix = tf_idf(tokenise(texts), Ngrams((WORD, CHAR_NGRAM), 22, 4, 4))
    if not matrix.nnz:
        return np.zeros((len(texts), 1), np.float32)
    with one_blas_thread():
        left, strengths, _ = randomized_svd(matrix, 100, n_iter=2, random_state=seed)
    return normalize(left * strengths)


def tf_idf(tokens: Tokens, ngrams: Ngrams) -> sparse.csr_matrix:
    vocabulary = select(count_buckets([tokens], ngrams), ngrams, 0, 100_000)
    (columns, offsets), codes, _ = vocabulary.encode(tokens)
    n_texts = np.bincount(columns, minlength=vocabulary.n_columns).clip(1)
    idf = 1 + np.log(tokens.ids.n_rows / n_texts, dtype=np.float32)
    values = (1 + np.log(codes & MAX_COUNT, dtype=np.float32)) * idf[columns]
    shape = tokens.ids.n_rows, max(1, vocabulary.n_columns)
    return normalize(sparse.csr_matrix((values, columns, offsets), shape))
