import os
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from dataclasses import replace

import dask.dataframe as dd
import huggingface_hub.constants
import numpy as np
import pytest
from sklearn.svm import LinearSVC
from tiny_encoder import plain_states, topic_rows, write_encoder

import dcq
from dcq.conquer.encoder import choosing, files, graph
from dcq.conquer.encoder import encoder as loading
from dcq.conquer.encoder import train as trainer
from dcq.conquer.encoder.encoder import Encoder

transformer = pytest.importorskip(
    "dcq.conquer.encoder.transformer", reason="ONNX Runtime has no build for this Python"
)
FEW, NEW = topic_rows(120, 0), topic_rows(600, 1)
TEXTS = [
    " ".join(NEW["text"][:9].str.cat(sep=" ").split()[n : 2 * n]) for n in (0, 1, 2, 5, 5, 9, 30)
]


@pytest.fixture
def encoded(monkeypatch):
    """How often each text has been encoded."""
    counts, encode = Counter(), Encoder.encode
    monkeypatch.setattr(
        Encoder, "encode", lambda self, texts: counts.update(texts) or encode(self, texts)
    )
    return counts


@pytest.fixture
def hub(tiny_encoder, tmp_path, monkeypatch):
    """The hub's own client, offline, with the encoder in its cache under the name "tiny/bert"."""
    cached = tmp_path / "hub/models--tiny--bert"
    shutil.copytree(tiny_encoder, snapshot := cached / "snapshots" / ("a" * 40))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("a" * 40)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cached.parent))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return snapshot


def fitted(encoder, rows=FEW, **settings):
    return dcq.DCQClassifier(encoder=encoder, **settings).fit(rows["text"], rows["label"])


def accuracy(model, rows=NEW):
    return model.score(rows["text"], rows["label"])


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize(
    ("pooling", "prompt", "pool"),
    [
        ({}, "", lambda states: states.mean(axis=0)),
        (
            {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False},
            "query ",
            lambda states: states[0],
        ),
        ({"pooling_mode": "max"}, "", lambda states: states.max(axis=0)),
    ],
)
def test_vectors_are_those_of_a_plain_bert(pooling, prompt, pool, on_gpu, tmp_path, monkeypatch):
    prompts = {"prompts": {"mine": prompt}, "default_prompt_name": "mine"}
    weights = write_encoder(
        tmp_path, config_sentence_transformers=prompts, **{"1_Pooling/config": pooling}
    )
    monkeypatch.setattr(loading, "_loaded", {})
    monkeypatch.setattr(
        transformer, "build_graph", lambda *both, **_: graph.build_graph(*both, on_gpu)
    )
    texts = [*TEXTS, " ".join(TEXTS * 5)]
    wanted = np.array([pool(plain_states(weights, prompt + text)) for text in texts])
    wanted /= np.linalg.norm(wanted, axis=1, keepdims=True)
    assert (Encoder.open(tmp_path).encode(texts) * wanted).sum(axis=1).min() > 0.998


def test_it_helps_with_few_labels_in_any_batch_or_interface(teacher):
    assert accuracy(teacher) > accuracy(fitted(False)) + 0.1
    texts = [*TEXTS, *NEW["text"], *TEXTS]
    together = teacher.predict_proba(texts)
    assert (
        together[:30] == np.vstack([teacher.predict_proba([text]) for text in texts[:30]])
    ).all()
    lazy = teacher.predict_proba(dd.from_pandas(NEW["text"], 3)).compute()
    assert (lazy.to_numpy() == together[len(TEXTS) : -len(TEXTS)]).all()
    assert teacher.predict([]).shape == (0,)


def test_an_encoder_that_knows_nothing_does_no_harm(tmp_path, train, unseen):
    write_encoder(tmp_path, knowledge=0)
    plain, both = (accuracy(fitted(own, train[:1_000]), unseen) for own in (False, tmp_path))
    assert both > plain - 0.005


@pytest.mark.parametrize(("several", "trees"), [(False, None), (True, None), (False, 1)])
def test_other_kinds_of_labels(several, trees, tiny_encoder):
    rows, new = topic_rows(300, 0, 4), topic_rows(400, 1, 4)
    if several:
        rows, new = (
            own.assign(label=[[y, "low"] if y < "t2" else [y] for y in own["label"]])
            for own in (rows, new)
        )
    plain, both = (
        accuracy(fitted(own, rows, linear=dcq.Linear(trees=trees)), new)
        for own in (False, tiny_encoder)
    )
    assert both > plain + 0.1


def test_each_distinct_text_is_encoded_once(tiny_encoder, teacher, encoded):
    rows = FEW.loc[np.r_[:120, :50]]
    scores = dcq.cross_validate(
        dcq.DCQClassifier(encoder=tiny_encoder), rows["text"], rows["label"], folds=3
    )
    assert scores["accuracy"].mean() > 0.8
    teacher.predict_top([*NEW["text"], *NEW["text"]], 1)
    assert encoded == Counter([*FEW["text"], *NEW["text"]])


def test_a_work_folder_keeps_the_vectors_for_other_fits(
    tiny_encoder, teacher, encoded, tmp_path, client
):
    fitted(tiny_encoder, FEW[:100], work_dir=tmp_path, preset="fast")
    again = fitted(tiny_encoder, work_dir=tmp_path)
    assert encoded == Counter(FEW["text"])
    assert (again.predict_proba(TEXTS) == teacher.predict_proba(TEXTS)).all()


@pytest.mark.parametrize("helps", [True, False])
def test_of_a_large_corpus_only_some_rows_are_encoded(
    helps, tiny_encoder, train, encoded, monkeypatch
):
    for name, rows in {
        "_ALWAYS_ENCODED_ROWS": 0,
        "_FIRST_ROWS": 200,
        "MAX_ENCODED_HELD_OUT_ROWS": 600,
    }.items():
        monkeypatch.setattr(trainer, name, rows)
    monkeypatch.setattr("dcq.conquer.stacking.train.ENOUGH_ROWS", 400)
    model = fitted(tiny_encoder, topic_rows(4_000, 0) if helps else train, n_clusters=2)
    assert 600 < encoded.total() < 1_600
    assert (model.choices_["encoder"][0], model.model_.encodes) == (
        "tiny" if helps else False,
        helps,
    )
    assert not helps or accuracy(model) > 0.9


def test_on_workers_that_are_processes(tiny_encoder, teacher):
    with dcq.local_cluster(2, processes=True, dashboard_port=0):
        remote = fitted(tiny_encoder).predict_proba(NEW["text"])
    assert (remote == teacher.predict_proba(NEW["text"])).all()


def test_an_update_keeps_the_encoder(tiny_encoder):
    more = topic_rows(300, 2, 3)
    updated = fitted(tiny_encoder).partial_fit(more["text"], more["label"])
    assert updated.model_.encodes
    assert set(updated.predict(more["text"])) == {"t0", "t1", "t2"}


def test_a_model_carries_a_folders_encoder_and_no_path_or_text(tmp_path):
    write_encoder(folder := tmp_path / "private" / "mine")
    (model := fitted(str(folder))).save(tmp_path / "model.dcq")
    shutil.rmtree(folder)
    loading._loaded.clear()
    assert (
        dcq.load_predictor(tmp_path / "model.dcq").predict_proba(TEXTS)
        == model.predict_proba(TEXTS)
    ).all()
    model.evaluate(FEW["text"], FEW["label"]).to_html(tmp_path / "page.html")
    with zipfile.ZipFile(tmp_path / "model.dcq") as archive:
        saved = b"".join(map(archive.read, archive.namelist()))
    assert FEW["text"][0].encode() not in saved
    assert b"private/mine" not in saved + (tmp_path / "page.html").read_bytes()


def test_a_model_names_a_hubs_encoder_and_says_when_it_cannot_be_had(hub, tmp_path):
    fitted("tiny/bert").save(path := tmp_path / "model.dcq")
    model = dcq.load(path)
    encoder = model.model_.stacked.scorers[0].encoder
    assert (model.encoder, encoder.revision, encoder.packed) == ("tiny/bert", "a" * 40, {})
    loading._loaded.clear()
    assert accuracy(model) > 0.85
    (hub / "config.json").write_text("{}")
    loading._loaded.clear()
    with pytest.raises(dcq.DCQError, match="not those that the model was trained with"):
        model.predict(TEXTS)
    with pytest.raises(dcq.DCQError, match=r"tiny/bert at revision b{40} .* could not be fetched"):
        replace(encoder, revision="b" * 40).encode(TEXTS)


@pytest.mark.parametrize(
    ("text", "language", "english"),
    [
        ("@bo sooo tired of waiting for the bus today lol http://t.co/xyzw", None, True),
        ("senior software engineer", None, True),
        ("que dia lindo, vamos para a praia hoje com os amigos", None, False),
        ("ich habe heute keine Zeit für dich", None, False),
        ("这本书真的很好看 very good", None, False),
        ("what a day", "pt", False),
        ("que dia lindo", "en", True),
    ],
)
def test_true_picks_an_encoder_by_the_language(text, language, english, hub):
    wanted = choosing.ENGLISH if english else choosing.MULTILINGUAL
    with pytest.raises(dcq.DCQError, match=f"{wanted} is not a folder, and could not be fetched"):
        dcq.DCQClassifier(encoder=True, language=language).fit(
            [f"{text} {n}" for n in "12"], [0, 1]
        )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", None, "has no model.safetensors"),
        ("model.safetensors", "cut", "is damaged"),
        ("config.json", "[", "config.json is damaged"),
        (
            "config.json",
            '{"model_type": "own", "auto_map": {"AutoModel": "own.Model"}}',
            "model_type must be one of",
        ),
    ],
)
def test_a_folder_that_cannot_be_used_says_why(name, content, message, tmp_path):
    write_encoder(tmp_path)
    (tmp_path / name).unlink() if content is None else (tmp_path / name).write_text(content)
    with pytest.raises(dcq.DCQError, match=message):
        fitted(tmp_path)


def test_wrong_settings_and_a_missing_extra(monkeypatch):
    with pytest.raises(dcq.DCQError, match="encoder must be True"):
        fitted(3)
    with pytest.raises(dcq.DCQError, match="not one with an estimator"):
        fitted(True, estimator=LinearSVC())
    monkeypatch.setattr(files, "_LIBRARIES", ["a_library_that_is_absent"])
    with pytest.raises(dcq.DCQError, match=r"dcq\[encoder\]"):
        fitted(True)


@pytest.mark.skipif("DCQ_TEST_HUB" not in os.environ, reason="it downloads the default encoder")
def test_the_real_default_encoder_knows_words_that_no_row_had(tmp_path):
    good, bad = ["great", "lovely", "superb", "wonderful"], ["awful", "boring", "dreadful", "poor"]
    texts = [f"The {thing} was {word}." for word in good + bad for thing in ("film", "food")]
    dcq.DCQClassifier(encoder=True).fit(texts, ["good"] * 8 + ["bad"] * 8).save(
        path := tmp_path / "m"
    )
    new = ["I adored every minute", "a terrible waste of money", "excellent!", "I hated it"]
    script = f"import dcq; print(*dcq.load_predictor({str(path)!r}).predict({new}))"
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"good", b"bad"] * 2
    assert path.stat().st_size < 1e6
