"""What models, pages and explanations may give away, and what they may claim."""

import http.client
import zipfile

import numpy as np
import pytest
import spacy
from distributed import Client, LocalCluster
from sklearn.naive_bayes import MultinomialNB

import dcq
from dcq.conquer.linear.explaining import COLLISIONS
from dcq.text.inputs import as_texts
from dcq.text.tokens import tokenise


def unpacked(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist())).replace(b"\0", b"")


def word_in_the_bucket_of(word, model):
    shift = np.uint64(64 - model.model_.classifier.linear.vocabulary.ngrams.bits)
    letters = np.random.default_rng(0).integers(0x430, 0x450, (3_000_000, 6), np.uint32)
    for block in np.split(letters.view("U6").ravel(), 6):
        types = tokenise(as_texts([*word, " ".join(block)])).types
        buckets = types.word_hashes >> shift
        for at in np.flatnonzero(np.isin(buckets[len(word) :], buckets[: len(word)])):
            return types.words.string(len(word) + at)


def test_a_colliding_word_is_never_named(model, train):
    stranger = word_in_the_bucket_of(["great", "awful", "love", "hate", "happy", "nice"], model)
    effects = model.explain(stranger, 50).terms.set_index("term")["effect"].abs()
    assert effects[COLLISIONS] > 0.1 > effects.drop(COLLISIONS).sum()
    texts = [*train["text"], *(f"{stranger} w{n}" for n in range(3))]
    for seed in range(3):
        other = dcq.DCQClassifier(random_state=seed).fit(
            texts, [*train["label"], *["negative"] * 3]
        )
        assert stranger not in other.top_terms(100)["term"].tolist()


def test_a_word_is_listed_only_where_it_counts_as_a_whole():
    # On its own, "unzorped" has to make up for the pieces that it shares with the other class.
    random = np.random.default_rng(0)
    texts = [f"{'abcdefgh'[n % 8]}unzorped{n % 11} w{random.integers(50)}" for n in range(600)]
    texts += [f"fine{n % 7} w{random.integers(50)}" for n in range(600)]
    texts += [f"unzorped fine{n} fine{n + 1}" for n in range(6)]
    model = dcq.DCQClassifier().fit(texts, [0] * 600 + [1] * 606)
    assert model.predict(["unzorped"]) == [0]
    terms = model.top_terms(30)
    for label, word in terms[~terms["term"].str.contains(" ")][["label", "term"]].to_numpy():
        assert model.explain(word, 99, label).terms["effect"].sum() > 0
    assert model.explain("unzorped", 99, 1).terms.set_index("term")["effect"]["unzorped"] < 0


@pytest.mark.parametrize(("n_distinct", "named"), [(1, False), (4, False), (5, True)])
def test_a_phrase_is_saved_only_if_five_distinct_texts_have_it(n_distinct, named, tmp_path):
    texts = [f"@u{n} call bob now w{n % n_distinct}" for n in range(20)]
    texts += [f"other{n}" for n in range(20)]
    dcq.DCQClassifier().fit(texts, [0] * 20 + [1] * 20).save(tmp_path / "model.dcq")
    assert (b"call bob" in unpacked(tmp_path / "model.dcq")) == named


def test_no_local_path_is_saved(train, tmp_path):
    pipeline = spacy.blank("en")
    pipeline.add_pipe("attribute_ruler").add([[{"LOWER": "the"}]], {"POS": "DET"})
    pipeline.config["paths"]["train"] = str(tmp_path / "treebank")
    pipeline.to_disk(tmp_path / "pipeline")
    partitioner, rows = dcq.Clara(dcq.SpacyTagger(tmp_path / "pipeline")), train[:200]
    model = dcq.DCQClassifier(2, partitioner=partitioner, work_dir=tmp_path / "work")
    model.fit(rows["text"], rows["label"]).save(tmp_path / "model.dcq")
    model.evaluate(rows["text"], rows["label"]).to_html(tmp_path / "page.html")
    saved = unpacked(tmp_path / "model.dcq") + (tmp_path / "page.html").read_bytes()
    assert tmp_path.name.encode() not in saved
    assert model.work_dir == tmp_path / "work"
    (tmp_path / "pipeline").rename(tmp_path / "gone")
    loaded = dcq.load(tmp_path / "model.dcq")
    assert (loaded.predict_cluster(rows["text"]) == model.predict_cluster(rows["text"])).all()


def status(port, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        connection.close()
        return response.status


@pytest.mark.parametrize("processes", [False, True])
def test_the_dashboard_refuses_other_sites(processes):
    with dcq.local_cluster(1, processes=processes, dashboard_port=0) as client:
        own = client.cluster.scheduler.http_server.port
        (workers,) = client.run(lambda dask_worker: dask_worker.http_server.port).values()
        for port, path in [(own, "/dcq/state"), (own, "/health"), (workers, "/health")]:
            assert status(port, path) == 200
            assert status(port, path, Host="localhost:9", Origin="http://localhost:9") == 200
            for host in ("other.example", "127.0.0.1.other.example"):
                assert status(port, path, Host=f"{host}:{port}") == 403
            for origin in ("http://other.example", "null", "http://127.0.0.1:9"):
                assert status(port, path, Origin=origin) == 403
        assert status(own, "/status/ws", Origin="http://other.example", Upgrade="websocket") == 403


def test_another_scheduler_hears_of_training_texts_only_if_asked(train):
    texts, labels = "secret " + train["text"][:300], train["label"][:300]
    addresses = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    options = {"n_workers": 1, "processes": False, "host": "127.0.0.1", "protocol": "tcp://"}
    with LocalCluster(**options, **addresses) as cluster, Client(cluster) as client:
        for examples in (False, True):
            dcq.add_dashboard(client, examples=examples)
            dcq.DCQClassifier(2).fit(texts, labels)
            assert ("secret" in str(client.get_events())) == examples


@pytest.mark.parametrize("routing", ["medoid", "neighbour"])
def test_medoids_of_words_spell_no_text(routing, train, unseen, tmp_path):
    rare = [f"xq{number:05}z" for number in range(600)]  # No term is kept that occurs once.
    texts = [f"{word} {text}" for word, text in zip(rare, train["text"], strict=False)]
    partitioner = dcq.Clara(dcq.Words(), routing=routing, equal_sizes=False)
    model = dcq.DCQClassifier(3, partitioner=partitioner, estimator=MultinomialNB())
    model.fit(texts, train["label"][:600]).save(tmp_path / "m.dcq")
    model.evaluate(unseen["text"], unseen["label"]).to_html(tmp_path / "r.html")
    shown = unpacked(tmp_path / "m.dcq") + (tmp_path / "r.html").read_bytes()
    assert not [word for word in rare if word.encode() in shown]
    clusters = dcq.load(tmp_path / "m.dcq").predict_cluster(texts)
    assert np.bincount(clusters).tolist() == model.cluster_sizes_.tolist()
