"""Columns of free text, and of dates and times."""

import uuid

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from gsp_tune.data.features import Preprocessing
from gsp_tune.data.readers import text
from gsp_tune.errors import GspTuneError
from tests.data.readers.reading import dense, load, roles, with_columns

N, RNG = 60, np.random.default_rng(0)
LABELS = np.array(["ash", "red elm", "oak"])[np.arange(N) % 3]


def drawn(words, count=6, space=" "):
    return [space.join(RNG.choice(words.split(), count)) for _ in range(N)]


WORDS = "leaf Bark root, seed (twig) crown café sap shade moss-green tall old wood a grove"
TEXTS = drawn(WORDS)
PEOPLE = drawn("Ann Bo Carla Dmitri Émile Fatima Gus Hana Ivo Jo Kim Lee", 2)


def test_text_is_scikit_learns_tfidf_here_and_on_new_data(monkeypatch):
    monkeypatch.setattr(text, "ROWS_AT_ONCE", 25)
    texts = [f"the {own} only{i}" for i, own in enumerate(TEXTS)]
    reference = TfidfVectorizer(min_df=2, max_df=0.89, sublinear_tf=True).fit(texts)
    dataset = with_columns(about=texts)
    assert dataset.columns == [f"about:{word}" for word in reference.get_feature_names_out()]
    assert dense(dataset) == pytest.approx(reference.transform(texts).toarray(), abs=1e-5)
    new = ["BARK and bark\tand moss", "", "unheard of"]
    found = dense(with_columns(schema=dataset.schema, about=new))
    assert found == pytest.approx(reference.transform(new).toarray(), abs=1e-5)
    with pytest.raises(GspTuneError, match="'about' has no word that the model knows"):
        with_columns(schema=dataset.schema, about=["ein Baum", "ein Ast"] * 10)


def test_the_vocabulary_is_the_commonest_words(monkeypatch):
    monkeypatch.setattr(text, "MOST_WORDS", 2)
    about = ["rare often usual", "rare often usual", "often usual", "usual", "other"]
    assert with_columns({"text": "about"}, about=about).columns == ["about:often", "about:usual"]


@pytest.mark.parametrize("features", ["weighted", "tfidf", "rarity"])
def test_text_is_not_weighted_by_rarity_again(features):
    graph = (dataset := with_columns(about=TEXTS)).graph
    scaled = Preprocessing.fit(graph, features, True)(graph).features
    assert scaled.toarray() == pytest.approx(dense(dataset), abs=1e-5)


@pytest.mark.parametrize(
    ("values", "word"),
    [
        (drawn("神经 网络 学习 数据 模型 语言 图像 分类", space=""), "神经"),
        (drawn("ภาษา ข้อมูล เรียน รู้ ระบบ งาน", space=""), "ภา"),
        (drawn("किताब पानी भाषा लड़की हिंदी विद्यालय घर नदी"), "हिंदी"),
        (drawn("rock pop jazz folk soul punk blues", 3, "|"), "jazz"),
    ],
)
def test_words_are_found_in_any_script_and_between_any_marks(values, word):
    assert f"x:{word}" in with_columns(x=values).columns


@pytest.mark.parametrize(
    ("header", "values", "why"),
    [
        ("x", PEOPLE, "names"),
        ("full_name", [name.lower() for name in PEOPLE], "names"),
        ("x", [f"{name.replace(' ', '.')}@example.org" for name in PEOPLE], "e-mail"),
        ("x", [str(uuid.UUID(bytes=RNG.bytes(16))) for _ in range(N)], "text whose words seldom"),
        ("x", [f"Shop number {i}" for i in range(N)], "text whose words seldom"),
        ("x", [f"+1 (555) 010-{i:04}" for i in range(N)], "text whose words seldom"),
        ("x", [f"1.{i % 9 + 1}.{i % 11 + 10}" for i in range(N)], "text whose words seldom"),
    ],
)
def test_names_and_identifiers_are_left_out_with_the_reason(header, values, why):
    assert f"'{header}' ({why}" in with_columns(**{header: values}).reading.remarks[0]


def test_a_key_or_a_header_makes_text_of_what_looks_like_names():
    assert roles(with_columns({"text": "x"}, x=PEOPLE))["x"] == "text"
    assert roles(with_columns(job_title=PEOPLE))["job_title"] == "text"
    with pytest.raises(GspTuneError, match="No word of 'x'"):
        with_columns({"text": "x"}, x=range(N))


@pytest.mark.parametrize("form", ["code", "name"])
def test_text_that_repeats_the_label_stops_until_it_is_vouched_for(form):
    if form == "code":
        added = [f"k{i % 3}" for i in range(N)]
    else:  # Other classes' names occur too, so that no word tells a class.
        added = [f"{name}, unlike {LABELS[i - 1] * (i % 4 == 0)}" for i, name in enumerate(LABELS)]
    about = [f"{own} {more}" for own, more in zip(TEXTS, added, strict=True)]
    objection = with_columns(label=LABELS, about=about).reading.objection
    assert "'about' repeats the label" in objection and "dataset.text" in objection
    assert not with_columns({"text": "about"}, label=LABELS, about=about).reading.objection
    assert not with_columns(label=LABELS, about=TEXTS).reading.objection


MOMENTS = pd.Series(pd.to_datetime(RNG.integers(6e8, 2e9, N), unit="s"))


def standardised(moments):
    return ((moments - moments.mean()) / moments.std(ddof=0)).fillna(0).to_numpy()


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %H:%M", "%Y%m%d", "%Y-%m", "%Y年%m月%d日"),
        *("%d.%m.%Y", "%m/%d/%Y %I:%M:%S %p", "%d/%m/%y", "%y-%m-%d", "%H:%M", "%I:%M%p"),
        *("%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y %H:%M:%S GMT", "%b %Y"),
    ],
)
def test_dates_and_times_are_the_numbers_that_pandas_reads(form):
    cells = MOMENTS.dt.strftime(form).where(np.arange(N) != 7)
    dataset = with_columns(when=cells, other=0.5)
    assert roles(dataset)["when"] == "date"
    expected = standardised(pd.to_datetime(cells, format=form))
    assert dense(dataset)[:, 1] == pytest.approx(expected, abs=1e-6)


def test_time_zones_count_and_a_frames_own_dates_are_read():
    cells = ["2024-03-01 12:00+02:00", "1 Mar 2024 10:00", "2024/3/1 7:30 -0330"]
    assert dense(with_columns(when=cells))[:, 0] == pytest.approx([-(0.5**0.5)] * 2 + [2**0.5])
    nodes = pd.DataFrame({"id": range(N), "when": MOMENTS.dt.tz_localize("Asia/Tokyo")})
    dataset = load({"nodes": nodes, "edges": pd.DataFrame({"source": [0], "target": [1]})})
    assert dense(dataset)[:, 0] == pytest.approx(standardised(MOMENTS), abs=1e-6)


def test_a_count_of_days_or_seconds_is_no_code_if_its_header_says_time():
    days, seconds = 45_001 + np.arange(N) % 7, 1_700_000_001 + 977 * np.arange(N)
    found = roles(with_columns(joinDate=days, created_at=seconds, a=days, b=seconds))
    assert [found[name] for name in ("joinDate", "created_at", "a", "b")] == [
        *("number", "number", "code", "left out")
    ]


def test_an_open_order_of_day_and_month_stops_and_a_model_keeps_its_own():
    cells = ["03/03/2024", "01/02/2024", "02/01/2024"]
    with pytest.raises(GspTuneError, match=r"row 3: '01/02/2024' .*dataset.dates to dmy or mdy"):
        with_columns(when=cells)
    for order, ranks in (("dmy", [2, 1, 0]), ("mdy", [1, 2, 0])):
        assert dense(with_columns({"dates": order}, when=cells))[:, 0].argsort().tolist() == ranks
    shown = with_columns(when=[*cells, "25/12/2023"])
    again = with_columns(schema=shown.schema, when=["2024-03-03", *cells[1:]])
    assert np.array_equal(dense(again), dense(shown)[:3])
    with pytest.raises(GspTuneError, match=r"'12/25/2023' in 'when' is no date .* day first"):
        with_columns(schema=shown.schema, when=[*cells, "12/25/2023"])


def test_a_day_that_does_not_exist_stops_and_seasons_stay_categories():
    with pytest.raises(GspTuneError, match=r"row 4: '2023-02-29' in 'when' is no date"):
        with_columns(when=["2023-02-27", "2023-02-28", "2023-02-29", "2024-02-29"])
    assert roles(with_columns(x=["2010-11", "2011-12", "2012-13"] * 4))["x"] == "category"
