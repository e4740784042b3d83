"""Columns of tags, sentences that repeat, far values, and times among dates."""

import json

import numpy as np
import pandas as pd
import pytest

from gsp_tune.errors import GspTuneError
from tests.data.readers.reading import dense, read, roles, under_old_rules, with_columns

N = 60


def lists_of(tags, most=3):
    rng = np.random.default_rng(0)
    return [rng.choice(tags, 1 + i % most, replace=False).tolist() for i in range(N)]


def tags_by_row(dataset):
    names = np.array([name.removeprefix("x=") for name in dataset.columns])
    return [sorted(names[row > 0]) for row in dense(dataset)]


WRITERS = {
    "Python": str,
    "JSON": json.dumps,
    "NumPy": lambda tags: str(np.array(tags)),
    "tuple": lambda tags: str(tuple(tags)),
    "PostgreSQL": lambda tags: "{" + ",".join(f'"{t}"' if " " in t else t for t in tags) + "}",
    "bars": "|".join,
    "semicolons": "; ".join,
    "commas": ",".join,
}


@pytest.mark.parametrize("writer", WRITERS)
def test_each_tag_of_a_list_is_a_feature(writer):
    lists = lists_of(["oak", "red pine", "érable", "x"])
    dataset = with_columns(x=list(map(WRITERS[writer], lists)))
    assert tags_by_row(dataset) == list(map(sorted, lists))
    new = with_columns(schema=dataset.schema, x=[WRITERS[writer](["OAK", "elm"]), "x", "[]"])
    assert tags_by_row(new) == [["oak"], ["x"], []]
    assert "'elm'" in new.reading.notes[0]


@pytest.mark.parametrize("keys", [{}, {"categorical": "x"}])
@pytest.mark.parametrize("separator", "|,")
def test_numbers_between_bars_or_commas_are_tags_although_some_read_as_one_number(separator, keys):
    lists = lists_of([str(number) for number in range(301, 325)], most=4)
    dataset = with_columns(keys, x=list(map(separator.join, lists)))
    assert tags_by_row(dataset) == list(map(sorted, lists))


def test_mostly_empty_lists_are_tags_too():
    lists = [tags if i % 3 == 1 else [] for i, tags in enumerate(lists_of(["a", "b", "c"]))]
    assert tags_by_row(with_columns(x=list(map(str, lists)))) == list(map(sorted, lists))


@pytest.mark.parametrize(
    ("values", "role"),
    [
        (["Lyon, France", "Metz, France", "Bonn, Germany", "Monaco"] * 15, "category"),
        (["[deleted]", "[removed]", "kept"] * 20, "category"),
        (["1,5", "5,1", "2,5", "1,2"] * 15, "number"),
        (["1,250,000", "250,000", "2,500,250", "500"] * 15, "number"),
    ],
)
def test_a_comma_or_a_bracket_alone_makes_no_list(values, role):
    assert roles(with_columns(x=values))["x"] == role


def test_sentences_that_repeat_are_text_and_a_few_long_answers_are_a_category():
    rng, words = np.random.default_rng(0), [f"w{a}{b}" for a in "abcde" for b in "fghij"]
    sentences = [" ".join(rng.choice(words, 8)) for _ in range(25)]
    kinds = roles(with_columns(many=sentences * 4, few=sentences[:5] * 20))
    assert (kinds["many"], kinds["few"]) == ("text", "category")


DAYS = pd.date_range("2021-01-01", periods=N, freq="7D").strftime("%Y-%m-%d").tolist()


@pytest.mark.parametrize(
    ("values", "far"),
    [
        (DAYS, "9999-12-31"),
        (DAYS, "1000-01-01"),
        (np.linspace(18, 80, N).tolist(), -99999),
        ([0] * 40 + np.linspace(2, 5, 20).tolist(), 1e6),
    ],
)
def test_a_few_far_values_do_not_swamp_their_column(values, far):
    clean, swamped = with_columns(x=values), with_columns(x=[*values, far, far])
    assert "limits" not in clean.schema["features"]["columns"][0]
    assert dense(swamped)[:N].std() > dense(clean).std() / 4
    assert swamped.reading.notes[0].startswith("Capped 2 values of 'x'")
    again = with_columns(schema=swamped.schema, x=[values[-1], far])
    assert dense(again) == pytest.approx(dense(swamped)[N - 1 : N + 1])


def test_a_far_value_in_new_data_is_capped_beyond_all_that_the_model_has_met():
    fitted = with_columns(x=np.r_[np.full(399, 5), 6])
    assert dense(with_columns(schema=fitted.schema, x=[5, 6]))[1] == dense(fitted)[-1]
    new = with_columns(schema=fitted.schema, x=[5, 99999])
    assert dense(new)[1, 0] == pytest.approx(20)
    assert new.reading.notes[0].startswith("Capped 1 value of 'x'")
    assert dense(with_columns(schema=under_old_rules(fitted.schema), x=[5, 99999]))[1, 0] > 1e6


def test_times_are_not_taken_for_dates_nor_dates_for_times():
    times = [f"{hour % 24}:30" for hour in range(N)]
    of_dates, of_times = with_columns(x=DAYS).schema, with_columns(x=times).schema
    with pytest.raises(GspTuneError, match=r"row 3: '12:30' in 'x' is a time of day.*on dates"):
        with_columns(schema=of_dates, x=["2021-05-01", "12:30"])
    with pytest.raises(GspTuneError, match=r"is a date, but .* times of day"):
        with_columns(schema=of_times, x=DAYS)
    with pytest.raises(GspTuneError, match="but the other cells are dates"):
        with_columns(x=[*DAYS, "12:30"])
    with pytest.raises(GspTuneError, match="is a time of day"):
        with_columns(schema=under_old_rules(of_dates), x=times)
    assert len(with_columns(schema=under_old_rules(of_dates), x=[*DAYS, "12:30"]).ids) == N + 1


def test_a_column_that_repeats_the_id_is_left_out():
    nodes = "id,key2,size\n" + "".join(f"{7 * i},{7 * i}.0,{i % 5}\n" for i in range(N))
    assert read(nodes=nodes, edges="source,target\n0,7\n").columns == ["size"]
    assert read(nodes=nodes, edges="source,target\n0,7\n", numeric="key2").columns[0] == "key2"
    assert roles(with_columns(SUID=np.arange(N) * 3))["SUID"] == "left out"
