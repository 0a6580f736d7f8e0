import json
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import dcq

PAGE = Path(__file__).parents[2] / "docs" / "serving.md"


@pytest.fixture(scope="module")
def models(model, train):
    texts, labels = train["text"][:600], train["text"][:600].str.len() % 20
    with_pieces = dcq.DCQClassifier(1, linear=dcq.Linear(characters=(1, 6))).fit(texts, labels)
    return model, model.compress("30kB"), with_pieces


@given(
    st.text()
    | st.lists(st.sampled_from(["great", "AWFUL", "not", "@a", ":(", "e\u0301"])).map(" ".join)
)
@example("@a " * 333)
@example("".join(map(chr, range(0x4E00, 0x4E00 + 1_000))))
@example("\U0001d160" * 1_000)
@example("great " * 500)
def test_one_text_gets_the_answer_that_it_gets_in_a_batch(models, text):
    for model in models:
        alone, together = model.predict_proba([text]), model.predict_proba([text, "other"])
        np.testing.assert_array_equal(alone, together[:1])


def test_threads_do_not_share_buffers(models, unseen):
    texts = unseen["text"].tolist()
    with ThreadPoolExecutor(8) as pool:
        alone = list(pool.map(lambda text: models[2].predict_proba([text])[0], texts))
    np.testing.assert_array_equal(alone, models[2].predict_proba(texts))


def test_the_manual_s_service_under_a_pre_forking_server(models, unseen, tmp_path):
    models[1].save(tmp_path / "model.dcq")
    (tmp_path / "service.py").write_text(
        re.search(r"(?s)# service.py\n(.*?)```", PAGE.read_text())[1]
    )
    command = re.search(r"gunicorn .*service:app", PAGE.read_text())[0].split()
    batches = [unseen["text"].tolist() * 5, *([text] for text in unseen["text"][:40])]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, port = f"fd://{listener.fileno()}", listener.getsockname()[1]

        def ask(texts):
            with urlopen(f"http://127.0.0.1:{port}", json.dumps(texts).encode(), 60) as answer:
                return json.load(answer)

        with subprocess.Popen(
            [sys.executable, "-m", *command, "--bind", address],
            cwd=tmp_path,
            env=os.environ | {"HOME": str(tmp_path)},
            pass_fds=[listener.fileno()],
        ) as server:
            try:
                with ThreadPoolExecutor(6) as pool:
                    answers = list(pool.map(ask, batches))
            finally:
                server.terminate()
    assert answers == [models[1].predict(texts).tolist() for texts in batches]


NOTHING_TO_COMPILE = """
import dcq
from dcq.cli import main
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    predictor = dcq.load_predictor("m.dcq")
    predictor.predict(["so great"]), predictor.predict_proba(["so great", "你好 ☃ ẛ"])
    main(["filter", "m.dcq", "a.csv", "--keep", "positive", "-o", "b.csv"])
print(*{each.data["dispatcher"].py_func.__name__ for _, each in compiled.buffer})
"""


def test_after_warming_up_nothing_is_compiled(models, unseen, tmp_path):
    models[1].save(tmp_path / "m.dcq")
    unseen.to_csv(tmp_path / "a.csv", index=False)
    options = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}}
    subprocess.check_call([sys.executable, "-m", "dcq", "warm-up", "m.dcq"], **options)
    assert subprocess.check_output([sys.executable, "-c", NOTHING_TO_COMPILE], **options) == b"\n"
