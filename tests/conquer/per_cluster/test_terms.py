import numpy as np
import pyarrow as pa
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import mutual_info_classif
from sklearn.preprocessing import normalize

import dcq
from dcq.conquer.per_cluster.selection import information_scores
from dcq.text.batch import Batch
from dcq.text.inputs import as_texts


def annotate(annotator, texts):
    return annotator.annotate(Batch.from_table(pa.table({"text": as_texts(texts)})))


def vocabulary(texts, labels, terms):
    model = dcq.DCQClassifier(estimator=DummyClassifier(), features=terms).fit(texts, labels)
    return model.model_.classifier.vocabulary


@pytest.fixture(scope="module")
def corpus():
    random = np.random.default_rng(0)
    words = np.array([f"w{chr(97 + n % 26)}{chr(97 + n // 26)}x" for n in range(60)])
    labels = random.integers(3, size=600)
    texts = [
        " ".join(words[(random.zipf(1.4, random.integers(9)) + label) % 60]) for label in labels
    ]
    return [text.replace("www", "ww") for text in texts], labels


@pytest.mark.parametrize("ngrams", [(1, 1), (1, 3), (2, 2)])
@pytest.mark.parametrize("weighting", ["binary", "unit_binary", "tf", "unit_tf", "tfidf"])
def test_weights_equal_scikit_learns(corpus, weighting, ngrams):
    texts, labels = corpus
    ours = vocabulary(texts[:400], labels[:400], dcq.Terms(ngrams=ngrams, weighting=weighting))
    kind = TfidfVectorizer if weighting == "tfidf" else CountVectorizer
    theirs = kind(ngram_range=ngrams, binary="binary" in weighting).fit(texts[:400])
    expected = theirs.transform(texts[400:])
    expected = normalize(expected) if "unit" in weighting else expected
    assert ours.names == theirs.get_feature_names_out().tolist()
    assert ours.transform(annotate(ours.annotator, texts[400:])).toarray() == pytest.approx(
        expected.toarray()
    )


def test_character_ngrams_equal_scikit_learns(corpus):
    ours = vocabulary(*corpus, dcq.Terms(ngrams=None, characters=(2, 4), weighting="tf"))
    theirs = CountVectorizer(
        analyzer="char_wb", ngram_range=(2, 4), vocabulary=[n[1:-1] for n in ours.names]
    )
    assert (
        ours.transform(annotate(ours.annotator, corpus[0])) != theirs.transform(corpus[0])
    ).nnz == 0
    assert len(ours.names) == len(
        CountVectorizer(analyzer="char_wb", ngram_range=(2, 4)).fit(corpus[0]).vocabulary_
    )


def test_minimum_count_and_top_by_frequency(corpus):
    counts = CountVectorizer().fit_transform(corpus[0]).sum(axis=0).A1
    chosen = vocabulary(*corpus, dcq.Terms(min_count=12, select=dcq.Select("frequency", top=5)))
    assert chosen.n_candidates == (counts >= 12).sum()
    assert sorted(chosen.scores) == sorted(counts)[-5:]


def test_mutual_information_equals_scikit_learns(corpus):
    presence = CountVectorizer(binary=True).fit_transform(corpus[0])
    chosen = vocabulary(*corpus, dcq.Terms(select=dcq.Select("mutual_information")))
    assert chosen.scores * np.log(2) == pytest.approx(mutual_info_classif(presence, corpus[1]))


def test_gain_ratio_and_the_mdl_cut_by_hand():
    # Of 10 + 10 texts, one term is in 10 + 0, and another in 5 + 0: a gain of 1 - 0.75 H(1/3) bits
    # = 0.3113, short of the cost (log2(19) + log2(7) - 2 + 2 H(1/3)) / 20 = 0.3446.
    present, sizes = np.array([[10, 0], [5, 0], [4, 4]]), np.array([10, 10])
    assert information_scores("mutual_information", present, sizes) == pytest.approx(
        [1, 0.3113, 0], abs=1e-4
    )
    assert information_scores("gain_ratio", present, sizes) == pytest.approx(
        [1, 0.3113 / 0.8113, 0], abs=1e-4
    )
    assert information_scores("information_gain", present, sizes).tolist() == [1, 0, 0]
    assert information_scores("information_gain", 2 * present, 2 * sizes)[1] == pytest.approx(
        0.3113, abs=1e-4
    )


@pytest.mark.parametrize(
    ("words", "language", "text", "expected"),
    [
        (dcq.Words(), "en", "@Bo I looooove it!", "@user i loove it !"),
        (
            dcq.Words(clean=True),
            "en",
            "@Bo I looooove it, see http://a.b :-P",
            "USERNAME loove it see URL",
        ),
        (dcq.Words(stop_words="smart"), "en", "I don't want the cake", "cake"),
        (dcq.Words(stop_words="en"), "en", "I want the cake", "want cake"),
        (dcq.Words(stop_words="pt"), "pt", "Ela não quer o bolo", "quer bolo"),
        (dcq.Words(stop_words=["CAKE"]), "en", "the cake", "the"),
        (dcq.Words(digits=False), "en", "b4 4 four", "four"),
        (dcq.Words(lemmas=True), "pt", "os meninos ofereceram livros", "o menino oferecer livro"),
        (dcq.Words(parts_of_speech=["NOUN", "ADJ"]), "en", "She reads a long book", "long book"),
    ],
)
def test_words(words, language, text, expected):
    assert annotate(words.in_language(language), [text, ""]).to_lists() == [expected.split(), []]


def test_tags_as_the_features():
    terms = dcq.Terms(dcq.PosTagger(), ngrams=(2, 2))
    assert vocabulary(["I love it", "the cat"], [0, 1], terms).names == [
        "DET NOUN",
        "PRON VERB",
        "VERB PRON",
    ]


def test_no_term_left_says_why(corpus):
    with pytest.raises(dcq.DCQError, match="min_count=9999"):
        vocabulary(*corpus, dcq.Terms(min_count=9999))
