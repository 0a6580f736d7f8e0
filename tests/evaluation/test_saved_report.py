import datetime as dt
import re
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pypdf
import pytest
from browsing import COLUMNS, LABELS, MARKUP, fitted, with_markup
from playwright.sync_api import expect
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, recall_score

import dcq
from dcq.cli import main
from dcq.cli.provenance import Provenance, short_names
from dcq.corpus.generated import generate_classes


@pytest.fixture
def saved(visit, tmp_path):
    def opened(report, **options):
        report.to_html(tmp_path / "report.html", **options)
        return visit((tmp_path / "report.html").as_uri())

    return opened


@pytest.fixture
def rows(train):
    return train[:1_500]


def test_markup_is_text_in_a_report(saved, rows):
    rows = with_markup(rows)
    report = fitted(rows).evaluate(rows["text"], rows["label"])
    with saved(report, examples=True) as page:
        for part in ("#confusion", "#classes", "#mistakes"):
            expect(page.locator(part)).to_contain_text("<script>")
            expect(page.locator(part)).to_contain_text(MARKUP)
        expect(page.locator("#clusters")).to_contain_text(MARKUP)
        expect(page.locator(".headline")).to_contain_text("<script>")
        page.set_content(report._repr_html_())
        for label in LABELS.values():
            expect(page.locator("body")).to_contain_text(label)
        assert page.locator("script").count() == 0


@pytest.mark.parametrize(
    ("n_kinds", "joint", "settings", "n_classes", "heading"),
    [
        (2, " ", {}, 4, "truth"),
        (12, " ", {}, 24, "texts"),
        (3, "|", {"label_separator": "|"}, 5, None),
        (1, " ", {"estimator": LogisticRegression()}, 2, "truth"),
    ],
    ids=["a few classes", "many classes", "multi-label", "an estimator"],
)
def test_every_kind_of_report_renders(saved, rows, n_kinds, joint, settings, n_classes, heading):
    kinds = (rows["text"].str.len() % n_kinds).astype(str)
    rows = rows.assign(label=rows["label"] + joint + kinds)
    report = fitted(rows, **settings).evaluate(rows["text"], rows["label"])
    with saved(report) as page:
        expect(page.locator(".headline")).to_contain_text(f"{report.accuracy:.2%}")
        expect(page.locator("#classes tr")).to_have_count(1 + n_classes)
        if heading:
            expect(page.locator("#confusion tr").first).to_contain_text(heading)
        else:
            expect(page.locator("#classes tr").first).to_contain_text("wrongly given")
        expect(page.locator("#versions")).to_contain_text(dcq.__version__)
        assert not re.search(r"\b(nan|undefined|object)\b", page.inner_text("main"), re.I)
        for plot in ("precision_recall", "calibration"):
            points = page.evaluate(COLUMNS, plot)
            assert points["x"] and all(0 <= value <= 1 for value in points["x"] + points["y"])


@pytest.mark.parametrize("positive", [0, 1])
def test_the_curves_agree_with_scikit_learn(saved, model, unseen, positive):
    label = model.classes_[positive]
    truth, stated = unseen["label"] == label, model.predict_proba(unseen["text"])[:, positive]
    report = model.evaluate(unseen["text"], unseen["label"], label)
    with saved(report) as page:
        calibration, curve = (
            page.evaluate(COLUMNS, n) for n in ("calibration", "precision_recall")
        )
    expected = calibration_curve(truth, stated, n_bins=10, strategy="uniform")
    np.testing.assert_allclose([calibration["y"], calibration["x"]], expected, atol=1e-5)
    thresholds = report.precision_recall_curve["threshold"][::10]
    for axis, score in (("x", recall_score), ("y", precision_score)):
        expected = [score(truth, stated >= least) for least in thresholds]
        np.testing.assert_allclose(curve[axis][::10], expected)


def test_a_model_file_holds_no_example_text(rows, tmp_path):
    private = "meet me at the old mill"
    rows = rows.assign(text=f"{private} " + rows["text"])
    model = fitted(rows)
    for examples in (False, True):
        model.evaluate(rows["text"], rows["label"]).to_html(tmp_path / "report.html", examples)
        assert (private.encode() in (tmp_path / "report.html").read_bytes()) == examples
    model.save(tmp_path / "model.dcq")
    with zipfile.ZipFile(tmp_path / "model.dcq") as archive:
        content = b"".join(map(archive.read, archive.namelist())).replace(b"\0", b"")
    assert private.encode() not in content


def many(n_classes, n_rows):
    rows = generate_classes(n_rows, n_classes)
    return rows.assign(label="a_rather_long_name_of_class_" + rows["label"].astype(str) + "_x")


def column(page, number):
    return page.locator(f"#classes tbody tr:visible td:nth-child({number})").all_inner_texts()


@pytest.fixture(scope="module")
def report_of_77():
    rows = many(77, 3_000)
    return fitted(rows[:2_000], 1).evaluate(rows["text"][2_000:].str[:25], rows["label"][2_000:])


def test_classes_come_worst_first_and_can_be_sorted_and_found(saved, report_of_77):
    worst, scores = report_of_77.worst_classes.index[0], report_of_77.per_class
    with saved(report_of_77) as page:
        assert column(page, 1)[0] == worst
        taken_for = report_of_77.confusions.query("truth == @worst").iloc[0]
        assert column(page, 6)[0].startswith(f"{taken_for['predicted']} ({taken_for['texts']})")
        for ascending in (True, False):
            page.get_by_role("columnheader", name="texts").first.click()
            assert list(map(int, column(page, 2))) == sorted(
                scores["support"], reverse=not ascending
            )
        page.get_by_label("Find a class").fill(worst.upper())
        assert column(page, 1) == [worst]


def test_every_class_is_printed_and_needs_no_script(browser, report_of_77, tmp_path):
    report_of_77.to_html(tmp_path / "report.html")
    for script in (True, False):
        with browser.new_context(java_script_enabled=script) as context:
            (page := context.new_page()).goto((tmp_path / "report.html").as_uri())
            assert len(column(page, 1)) == 77
            page.pdf(path=tmp_path / "report.pdf")
        text = "".join(own.extract_text() for own in pypdf.PdfReader(tmp_path / "report.pdf").pages)
        rows = re.findall(r"class_(\d+)_x\d+(?:[\d.]+%|–){3}", re.sub(r"\s", "", text))
        assert len(rows) == len(set(rows)) == 77


def test_ten_thousand_classes(saved, report_of_77):
    classes = [*report_of_77.classes, *(f"extra {n}" for n in range(10_000))]
    with saved(replace(report_of_77, classes=classes)) as page:
        expect(page.locator("#classes caption")).to_contain_text("The first 500 of 10,077")
        page.get_by_label("Find a class").fill("extra 9999")
        assert column(page, 1) == ["extra 9999"]
        assert column(page, 5) == ["–"]


@pytest.mark.parametrize("n_classes", [4, 20])
def test_the_counts_of_a_matrix_fit_their_panel(n_classes, saved):
    rows = many(n_classes, 600)
    with saved(fitted(rows, 1).evaluate(rows["text"], rows["label"])) as page:
        page.set_viewport_size({"width": 768, "height": 800})
        expect(page.locator("#confusion td.r")).to_have_count(n_classes**2)
        assert page.evaluate(
            "[...document.querySelectorAll('.scroll')].every(own => own.scrollWidth <= "
            "own.clientWidth)"
        )


def test_it_says_what_it_is_of(model, unseen, visit, tmp_path):
    model.save(tmp_path / "moods.dcq")
    rows = unseen[:300].assign(label=[None, "neutral", *unseen["label"][2:300]])
    rows.to_csv(tmp_path / "monday.csv", index=False)
    paths = [str(tmp_path / name) for name in ("moods.dcq", "monday.csv", "report.html")]
    assert main(["evaluate", *paths[:2], "--report", paths[2]]) == 0
    with visit((tmp_path / "report.html").as_uri()) as page:
        text = page.inner_text("main")
        for part in (
            "monday.csv",
            "moods.dcq",
            str(dt.date.today().year),
            "no label: 1",
            "never saw their label: 'neutral'",
        ):
            assert part in text
        assert f"{tmp_path.name}/monday.csv (text column “text”; label column “label”)" in text
        assert "None" not in text and tmp_path.parent.name not in page.content()
        assert page.evaluate(COLUMNS, "sizes")["rows"] == model.cluster_sizes_.tolist()
        expect(page.locator("#clusters tbody tr")).to_have_count(4)


def test_it_shows_the_model_as_it_is_and_its_settings_as_they_were(saved, rows):
    model = fitted(rows[:1_000]).partial_fit(rows["text"][1_000:], rows["label"][1_000:])
    report = model.set_params(preset="accurate").evaluate(rows["text"][:1], rows["label"][:1])
    with saved(report) as page:
        assert sum(page.evaluate(COLUMNS, "sizes")["rows"]) == len(rows)
        expect(page.locator("#settings")).to_contain_text("presetdefault")
        assert sorted(page.locator("#clusters tbody td:last-child").all_inner_texts()) == [
            "100.0%",
            "–",
        ]


def test_the_headline_suits_the_model(saved, rows):
    with saved(
        fitted(rows, estimator=LogisticRegression()).evaluate(rows["text"], rows["label"])
    ) as page:
        expect(page.locator(".headline")).not_to_contain_text("calibration")
    labels = pd.get_dummies(rows["label"])
    with saved(
        dcq.DCQClassifier().fit(rows["text"], labels).evaluate(rows["text"], labels)
    ) as page:
        expect(page.locator(".headline")).to_contain_text(re.compile("exact match.*micro-F1"))


def test_the_surest_mistakes(saved, model, unseen):
    table = model.predict_table(unseen["text"])
    wrong = table[table["prediction"] != unseen["label"]].nlargest(1, "probability")
    with saved(model.evaluate(unseen["text"], unseen["label"]), examples=True) as page:
        expect(page.locator("#mistakes tbody tr")).to_have_count(20)
        expect(page.locator("#mistakes td").first).to_have_text(unseen["text"][wrong.index[0]])


def printed(page, path):
    """Print the page, and give its text without spaces and the sizes of its letters in points."""
    page.pdf(path=path, format="A4")
    sizes = set()

    def measure(text, transform, text_transform, _, size):
        if text.strip() and size * transform[0] * text_transform[0]:
            sizes.add(round(abs(size * transform[0] * text_transform[0]), 1))

    sheets = pypdf.PdfReader(path).pages
    text = "".join(sheet.extract_text(visitor_text=measure) for sheet in sheets)
    return re.sub(r"\s", "", text), sizes


def test_a_search_drops_no_class_from_paper(saved, report_of_77, tmp_path):
    with saved(report_of_77) as page:
        page.get_by_label("Find a class").fill("class_12_")
        assert len(column(page, 1)) == 1
        text, _ = printed(page, tmp_path / "report.pdf")
    assert len(set(re.findall(r"class_(\d+)_x\d+(?:[\d.]+%|–){3}", text))) == 77


def test_the_heading_says_how_the_classes_are_sorted(saved, report_of_77):
    with saved(report_of_77) as page:
        expect(page.locator("#order")).to_have_text("worst first, by F1")
        for name, order in [
            ("recall", "lowest first"),
            ("recall", "highest first"),
            ("class", "A to Z"),
        ]:
            page.locator("#classes th", has_text=name).click()
            expect(page.locator("#order")).to_have_text(f"sorted by “{name}”, {order}")


def test_paper_is_the_same_from_any_window(saved, report_of_77, tmp_path):
    widths = "Bokeh.index.roots.filter(view => view.frame).map(view => view.frame.bbox.right)"
    found = []
    with saved(report_of_77) as page:
        page.evaluate(f"addEventListener('beforeprint', () => window.onPaper = {widths})")
        for width in (390, 1_900):
            page.set_viewport_size({"width": width, "height": 800})
            page.wait_for_timeout(500)
            found.append(printed(page, tmp_path / "report.pdf")[1])
            assert 550 < max(page.evaluate("onPaper")) <= 620
            sheets = pypdf.PdfReader(tmp_path / "report.pdf").pages
            assert sum(len(sheet.images) for sheet in sheets) >= 3  # The plots are not blank.
    assert found[0] == found[1] and min(found[0]) > 7.5


def test_class_names_have_room_on_a_phone(saved, report_of_77):
    with saved(report_of_77, examples=True) as page:
        page.set_viewport_size({"width": 360, "height": 800})
        for name in ("classes", "confusion", "mistakes"):
            cells = page.locator(f"#{name} tbody tr").first.locator("td:not(.r)").all()
            assert min(cell.bounding_box()["width"] for cell in cells) >= 130
        page.wait_for_function("document.documentElement.scrollWidth <= innerWidth")


def test_it_explains_the_model_and_its_panels(saved, model, unseen):
    report = model.evaluate(unseen["text"], unseen["label"])
    with saved(report, examples=True, training_data=MARKUP) as page:
        for part in ("shared model", "linear classifier", "4 groups, called clusters", "medoid"):
            expect(page.locator("#description")).to_contain_text(part)
        expect(page.locator("#model")).to_contain_text(f"from {MARKUP}")
        # The panels of tasks belong to the live page.
        for panel in page.locator("section:visible:not(#model, :has(#stages, #timeline))").all():
            assert panel.locator("p.about").first.inner_text()
        for name, (low, high) in report.intervals.items():
            figure = page.locator(".headline > div", has_text=f"{low:.2%} to {high:.2%}")
            expect(figure.locator("strong")).to_have_text(f"{getattr(report, name):.2%}")


def test_calibration_with_several_labels_says_what_it_counts(saved, rows):
    labels = pd.get_dummies(rows["label"])
    report = dcq.DCQClassifier().fit(rows["text"], labels).evaluate(rows["text"], labels)
    cases = report.calibration_curve["cases"]
    with saved(report) as page:
        for panel in (".headline", "#calibration"):
            about = page.locator(f"section:has({panel}) .about")
            expect(about).to_contain_text("of a text and a label")
        expect(about).to_contain_text(f"holds {cases[0] / cases.sum():.1%}")


def test_a_compressed_model_shows_the_clusters_that_it_has(saved, model, unseen, tmp_path):
    model.compress("20kB").save(tmp_path / "small.dcq")
    small = dcq.load(tmp_path / "small.dcq")
    assert len(small.cluster_sizes_) == 1 and model.settings_["n_clusters"] == "4"
    with saved(small.evaluate(unseen["text"], unseen["label"])) as page:
        expect(page.locator("#settings")).to_contain_text("n_clusters1")
        expect(page.locator("#settings")).not_to_contain_text("partitioner")
        expect(page.locator("#description")).to_contain_text("a single cluster")


def test_a_label_in_the_settings_is_not_taken_for_a_path(rows):
    names = {"positive": "/News/Sports", "negative": "~/two  spaces/x"}
    rows = rows[:300].assign(label=rows["label"].map(names))
    weights = dict.fromkeys(names.values(), 2)
    assert fitted(rows, 1, class_weight=weights).settings_["class_weight"] == repr(weights)


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["/srv/data/en/test.csv"], ["en/test.csv"]),
        (["/srv/a/en/test.csv", "/srv/b/en/test.csv"], ["a/en/test.csv", "b/en/test.csv"]),
        (["test.csv"], ["here/test.csv"]),
        (["2026/may/en/test.csv"], ["2026/may/en/test.csv"]),
        (["../there/*.csv"], ["there/*.csv"]),
        (["/home/ann/test.csv", "~/en/test.csv"], ["~/test.csv", "en/test.csv"]),
        (["https://ann:secret@example.org/test.csv?key=secret"], ["example.org/test.csv"]),
        (["file:///srv/data/en/test.csv"], ["en/test.csv"]),
        (["-"], ["standard input"]),
    ],
)
def test_a_file_is_named_by_the_end_of_its_path(paths, expected, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("HOME", "/home/ann")
    assert short_names(paths) == expected


def test_a_warning_loses_its_paths_and_keeps_its_labels(tmp_path):
    warned = [f"in {tmp_path}/my files/en, '/News/Sports/Golf' is rare", f"see {tmp_path}/a/b.py"]
    assert Provenance("", [f"{tmp_path}/my files/en/*.csv"], warned * 2).public_warnings() == [
        "in my files/en, '/News/Sports/Golf' is rare",
        "see a/b.py",
    ]


@pytest.fixture
def untidy_file(rows, tmp_path):
    """A file with a bad line, a row with no label and a row with no text."""
    path = tmp_path / "my files" / "may.csv"
    path.parent.mkdir()
    lines = rows[:400][["text", "label"]].to_csv(index=False, header=["body", "mood"])
    path.write_text(lines + "a,b,c,d\nno mood,\n,positive\n")
    return [str(path), "--text=body", "--label=mood", "--skip-bad-lines"]


@pytest.mark.filterwarnings("default:.*bad line")
def test_it_shows_the_warnings_of_the_terminal(untidy_file, visit, tmp_path, capsys):
    report = tmp_path / "report.html"
    assert main(["train", *untidy_file, f"-o{tmp_path}/m.dcq", f"--report={report}"]) == 0
    (warning,) = re.findall("dcq: warning: (.*)", capsys.readouterr().err)
    with visit(report.as_uri()) as page:
        assert page.locator(".caution").all_inner_texts() == [
            "Warning: " + warning.replace(f"{tmp_path}/", ""),
            "Training rows that were left out because they have no label: 1.",
            "Training rows that have no text: 1.",
        ]
        expect(page.locator("#model")).to_contain_text(
            "from my files/may.csv (text column “body”; label column “mood”)"
        )
        assert tmp_path.parent.name not in page.content()


@pytest.mark.filterwarnings("default:.*bad line")
def test_a_later_report_names_the_training_data(untidy_file, rows, visit, tmp_path):
    model, report = tmp_path / "m.dcq", tmp_path / "report.html"
    assert main(["train", *untidy_file, f"-o{model}"]) == 0
    assert main(["evaluate", str(model), *untidy_file, f"--report={report}"]) == 0
    name = "from my files/may.csv (text column “body”; label column “mood”)"
    with visit(report.as_uri()) as page:
        expect(page.locator("#model")).to_contain_text(name)
        expect(page.locator(".caution", has_text="no text: 1")).to_be_visible()
        assert tmp_path.parent.name not in page.content()
    with zipfile.ZipFile(model) as archive:
        assert tmp_path.name.encode() not in b"".join(map(archive.read, archive.namelist()))
    updated = dcq.load(model).partial_fit(rows["text"][400:500], rows["label"][400:500])
    updated.evaluate(rows["text"][:50], rows["label"][:50]).to_html(report)
    assert f"{name}, and the rows of later updates" in report.read_text(encoding="utf-8")


def test_a_term_that_is_invisible_is_shown_by_its_code(tmp_path):
    texts = [f"word{n} " + "\ufe0f" * (n % 2) for n in range(60)]
    labels = ["plain", "marked"] * 30
    dcq.DCQClassifier().fit(texts, labels).evaluate(texts, labels).to_html(tmp_path / "r.html")
    assert "U+FE0F" in (tmp_path / "r.html").read_text("utf-8")
