"""The report and the verdict answer a user's questions, from whatever the record holds."""

import html
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from gsp_tune.cli.terminal import print_summary
from gsp_tune.record.documents import Rule
from gsp_tune.record.folder import SweepFolder
from gsp_tune.report import figures
from gsp_tune.report.confusion import MOST_CLASSES_SHOWN, Confusion
from gsp_tune.report.members import members_table
from gsp_tune.report.page import write_report
from gsp_tune.report.questions import cell_answers
from gsp_tune.report.statistics import Difference
from gsp_tune.report.verdict import MOST_WARNINGS, findings, overall, warnings_of
from tests.helpers import searched
from tests.report.records import BENEFITS, with_choice, with_ensemble

SPACE = {"views": "raw", "epochs": 3, "splits": 2, "lam": {"grid": [0, 0.01]}}
SPACE |= {"lr": {"grid": [0.01, 0.1]}, "search.rivals": []}
COUNTS = [[8, 1.5, 0.5], [0, 10, 0], [4, 0, 16]]
QUESTIONS = [
    "Which model",
    "How good",
    "Which classes",
    "Did the graph",
    "Which λ",
]


def swept(tmp_path_factory, graph_folder, **keys):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GSP_TUNE_HOME", str(home := tmp_path_factory.mktemp("home")))
        return searched(SPACE | keys, home / "sweep", dataset=str(graph_folder))


@pytest.fixture(scope="module")
def tested(tmp_path_factory, graph_folder):
    return swept(tmp_path_factory, graph_folder, shots=3)


@pytest.fixture(scope="module")
def untested(tmp_path_factory, graph_folder):
    return swept(tmp_path_factory, graph_folder, splits=5, controls=["no-prompt", "majority"])


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    monkeypatch.setattr(figures, "_drawn", lambda *_: [])


def of_cells(results, *cells):
    """The results with other cells, in a folder of the test's own."""
    return replace(results, folder=SweepFolder(Path("out").resolve()), cells=list(cells))


def complete(cell):
    return with_choice(with_ensemble(cell), confusion=COUNTS)


def page_of(results):
    write_report(results)
    return Path("out/report.html").read_text()


def words_of(page):
    body = re.sub(r"<pre>.*?</pre>", "", page.partition("<body>")[2], flags=re.S)
    return html.unescape(re.sub(r"<[^>]+>", " ", body))


@pytest.mark.parametrize("n_cells", [1, 3])
def test_the_verdict_is_the_reports_story_in_eight_short_entries(tested, n_cells):
    cells = [replace(complete(tested.cells[0]), name=f"seed={i}") for i in range(n_cells)]
    results = of_cells(tested, *cells)
    page, entries = page_of(results), findings(results)
    assert 7 <= len(entries) <= 8
    assert all(len(re.findall(r"\.(?: |$)", entry)) <= 2 for entry in entries)
    headings = re.findall("<h2>(.*?)</h2>", page)
    if n_cells == 1:  # This section has no entry in the verdict, and several cells have their own.
        assert headings.pop(3) == "What does it go by?"
    assert all(map(str.startswith, headings, QUESTIONS)) and "<h1>tiny</h1>" in page
    places = [words_of(page).index(entry) for entry in entries]
    assert places == sorted(places)


def test_only_a_path_of_lambda_opens_with_the_path(tested):
    (cell,) = tested.cells
    path = replace(cell, entry=cell.entry.model_copy(update={"searched": ["lam"]}))
    assert list(cell_answers(path))[:2] == ["sparsity", "model"]
    assert list(cell_answers(cell))[::4] == ["model", "sparsity"]


def test_a_test_set_is_spoken_of_only_where_there_is_one(untested):
    (cell,) = untested.cells
    for cells in ([cell], [complete(cell), replace(cell, name="other")]):
        assert not re.search(r"\btest\b", words_of(page_of(of_cells(untested, *cells))), re.I)


def test_a_term_is_explained_once_and_in_the_first_section_that_uses_it(tested):
    sections = page_of(of_cells(tested, complete(tested.cells[0]))).split("<section>")[1:]
    for term in ("Ensemble", "Winner", "λ", "Sparsity", "Test set", "±", "Recall", "Control"):
        using = [term.lower() in words_of(f"<body>{text}").lower() for text in sections]
        explaining = [i for i, text in enumerate(sections) if f"<dt>{term}:" in text]
        assert explaining == [using.index(True)], term


def test_the_ensemble_has_its_own_row_and_is_no_control(tested):
    (plain,) = tested.cells
    results = of_cells(tested, cell := complete(plain))
    write_report(results)
    table = pd.read_csv("out/results.csv", index_col="role")
    accuracy, gains = table["test_accuracy"], table["ensemble_minus_this"].dropna()
    assert list(gains.index) == ["winner", "propagate", "logistic", "majority"]
    assert list(gains) == pytest.approx(list(accuracy["ensemble"] - accuracy[gains.index]))
    assert gains["winner"] > 0 and cell.gains == plain.gains
    assert np.isnan(table.loc["ensemble", "winner_minus_this"])
    said = " ".join(findings(results))
    assert "is an ensemble: a weighted average of 4 models, chosen among 30." in said
    assert f"ensemble scores {accuracy['ensemble']:.1%} accuracy and the winner" in said
    assert "The ensemble against the winner: " in said

    members = pd.read_csv("out/ensemble.csv")
    assert list(members["weight"]) == [0.4, 0.3, 0.2, 0.1] and members["hops"][2] == 7
    assert list(members["source"]) == ["trial", "portfolio", "portfolio", "control"]


def test_no_model_is_said_to_predict_where_none_was_kept(tested):
    answer = cell_answers(with_choice(complete(tested.cells[0]), models={}))["model"]
    assert answer.brief[0].startswith("No model was kept, but the one that would predict is an ens")
    assert "--role" not in " ".join(answer.details)


def test_mistakes_from_a_few_shots_are_not_passed_off_as_the_fitted_models(tested, untested):
    few, most = (cell_answers(complete(r.cells[0]))["classes"].details for r in (tested, untested))
    assert "after training on 9 labels" in few[0] and few[1:] == most


def test_files_of_a_model_that_is_gone_are_removed_but_not_a_users_own(tested):
    (cell,) = tested.cells
    write_report(of_cells(tested, complete(cell)))
    Path("out/confusion.csv").write_text("my,own\n")
    write_report(of_cells(tested, with_choice(cell, confusion=[])))
    assert not Path("out/ensemble.csv").exists() and Path("out/confusion.csv").exists()


def test_a_member_is_described_by_what_tells_it_apart(tested):
    members = with_ensemble(tested.cells[0]).choice.members[:3]
    table = members_table(members)
    assert {"method", "λ", "views", "spreading", "hops"} == set(table.headers[3:])


def test_a_member_that_no_search_numbered_is_called_the_default_settings(tested):
    trial, *others = with_ensemble(tested.cells[0]).choice.members
    table = members_table([trial.model_copy(update={"number": None}), *others])
    assert table.rows[0][0] == "default settings" and table.rows[-1][0] == "baseline"


def test_the_counts_are_a_table_a_sentence_and_a_file_in_which_names_stay_text(untested):
    cell = replace(complete(untested.cells[0]), classes=["=1+1", "<b>", "c", "never held out"])
    results = of_cells(untested, cell)
    page = page_of(results)
    assert "<b>" not in page and "<th>&lt;b&gt;</th>" in page
    assert cell.confusion.table("node").rows[0] == ["=1+1", "8.0", "1.5", "0.5", "10", "80.0%"]
    assert "to label 'c' as '=1+1', which happens to 20% of" in " ".join(findings(results))
    counts = pd.read_csv("out/confusion.csv", index_col=["class", "predicted"])["count"]
    assert counts["c", "'=1+1"] == 4 and counts.sum() == 40 and len(counts) == 6


def test_of_many_classes_the_table_keeps_the_confused_ones_and_every_count_of_theirs():
    counts = 5 * np.eye(40)
    counts[39, 38], counts[39, :30] = 9, 1
    table = Confusion.of(counts.tolist(), [f"class {i}" for i in range(40)]).table("node")
    assert len(table.rows) == MOST_CLASSES_SHOWN and table.headers[1:3] == ["A", "B"]
    name, *answers, total, _ = table.rows[-1]
    assert name == "O: class 39" and answers[-3:] == ["9", "5", "17"]
    assert sum(map(int, answers)) == int(total) == 44


def test_each_part_is_answered_by_the_evidence_that_there_is(tested, untested):
    def said(cell, benefits, **gains):
        cell = with_choice(cell, benefits={part: BENEFITS[part] for part in benefits})
        vars(cell)["gains"] = {role.replace("_", "-"): gain for role, gain in gains.items()}
        return cell_answers(cell)["parts"].brief

    assert said(untested.cells[0], []) == [
        "This sweep cannot tell whether the graph, pre-training or the prompt helps."
    ]
    assert said(untested.cells[0], ["graph", "prompt"]) == [
        "On held-out labels, the graph adds 12.0 points (95% interval +5.0 to +19.0); the prompt "
        "makes no measurable difference. This sweep cannot tell whether pre-training helps."
    ]
    loss, gain = Difference(-0.02, -0.03, -0.01), Difference(0.02, 0.01, 0.03)
    _, on_test = said(tested.cells[0], ["graph"], random_encoder=loss, no_prompt=gain)
    assert on_test == (
        "For the winner on the test set, pre-training costs 2.0 points (95% interval -3.0 to "
        "-1.0); the prompt's gain is not shown, as its control was not equally tuned."
    )


def test_it_says_why_the_winner_is_not_the_highest_trial(tested):
    (cell,) = tested.cells
    best = cell.path.marks["best"]
    worst = min(cell.trials, key=lambda trial: trial.outcome.score)
    assert "did not win" not in " ".join(cell_answers(cell)["model"].details)
    other = replace(with_choice(cell, trial=worst.number), sweep_rule="likeliest")
    assert (
        f"Trial {best.number} validated higher ({best.outcome.score:.1%}), but did not win. The "
        "winner was selected by the rule likeliest, which takes"
    ) in " ".join(cell_answers(other)["model"].details)


def test_warnings_are_printed_apart_from_the_verdict(tested, workspace, capsys):
    cell = with_choice(
        complete(tested.cells[0]), errors={"dense": "no memory"}, rule=Rule(select="one-se")
    )
    results = of_cells(tested, cell)
    print_summary(SimpleNamespace(results=results, tracking_error="", experiment_id=""), workspace)
    story, warnings = capsys.readouterr().out.split("\n\nWarnings:\n")
    assert story.splitlines()[-8:] == findings(results)
    assert "dense failed: no memory" in warnings
    assert "the ensemble is what predicts by default" in warnings
    assert "no memory" in " ".join(overall(results)) and "no memory" in page_of(results)


def test_the_warnings_of_many_cells_are_all_in_the_report_and_failures_come_first(untested):
    (cell,) = untested.cells
    cells = [
        replace(with_choice(cell, errors={"dense": f"error {i}."}), name=f"seed={i}")
        for i in range(MOST_WARNINGS + 1)
    ]
    results = of_cells(untested, *cells, replace(cell, name="lost", roles={}))
    first, *_, last = warnings_of(results)
    assert first.startswith("lost: There is no winner, because")
    assert last == "The report has 2 more warnings."
    top = page_of(results).partition("<section>")[0]
    assert all(f"error {i}." in top for i in range(len(cells)))


@pytest.mark.parametrize("n_cells", [1, 2])
def test_an_unfinished_sweep_says_so_and_shows_its_trials(untested, n_cells):
    cells = [replace(untested.cells[0], name=f"seed={i}", roles={}) for i in range(n_cells)]
    page = page_of(results := of_cells(untested, *cells))
    assert "has not finished" in overall(results)[-1] and "Validation results at each λ" in page


@pytest.mark.parametrize("lams", [[0.011, 0.012], [0.003, 0.004], [0, 0.002], [1e-5, 1], [20, 60]])
def test_an_axis_of_lambda_has_numbers_however_short_it_is(lams):
    ax = Figure().add_subplot()
    ax.plot(lams, [0, 1])
    figures._lambda_axis(ax, lams)
    low, high = ax.get_xlim()
    assert sum(low <= tick <= high for tick in ax.get_xticks()) >= 2


def test_no_panel_is_blank_where_a_method_reports_no_sparsity(tested):
    def without_sparsity(record):
        curves = {name: record.outcome.curves.get(name, []) for name in ("epoch", "loss")}
        return replace(record, outcome=replace(record.outcome, sparsity=None, curves=curves))

    (cell,) = tested.cells
    trials = list(map(without_sparsity, cell.trials))
    cell = replace(cell, trials=trials, roles={"winner": without_sparsity(cell.winner)})
    drawn = [figures._paths(tested, [cell]), figures._loss_curves(tested, cell)]
    assert [len(figure.axes) for figure in drawn] == [1, 1]
    assert figures._paths(tested, [replace(cell, trials=trials[:1])]) is None
