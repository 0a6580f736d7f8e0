import io
import sys
import warnings

import pytest
from browsing import browser, visit  # noqa: F401
from hypothesis import settings
from tiny_encoder import topic_rows, write_encoder

import dcq
from dcq.cli import main
from dcq.conquer.encoder.files import check_installed

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def train():
    return dcq.generate_corpus(6_000, seed=1)


@pytest.fixture(scope="session")
def unseen():
    return dcq.generate_corpus(2_000, seed=2)


@pytest.fixture(scope="session")
def model(train):
    return dcq.DCQClassifier(n_clusters=4).fit(train["text"], train["label"])


@pytest.fixture
def client():
    with dcq.local_cluster(2, dashboard_port=0) as client:
        yield client


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    try:
        check_installed()
    except dcq.DCQError as error:
        if sys.version_info < (3, 15):  # There the test extra installs all that it needs.
            raise
        pytest.skip(str(error))
    write_encoder(folder := tmp_path_factory.mktemp("encoders") / "tiny")
    return folder


@pytest.fixture(scope="session")
def teacher(tiny_encoder):
    rows = topic_rows(120, 0)
    return dcq.DCQClassifier(encoder=tiny_encoder).fit(rows["text"], rows["label"])


@pytest.fixture
def command(model, tmp_path, monkeypatch, capsys):
    """Runs dcq in a folder that holds m.dcq, and gives its output and its messages."""
    monkeypatch.chdir(tmp_path)
    model.save("m.dcq")

    def run(words, given=b"", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given)))
        with warnings.catch_warnings(action="always", category=UserWarning):
            found = main(words.split())
        out, err = capsys.readouterr()
        assert found == status, err
        return out, err

    return run
