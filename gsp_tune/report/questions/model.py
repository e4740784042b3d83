"""Which model predicts, and how it and the winner were chosen."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from gsp_tune.data.splits import FOLDS
from gsp_tune.metrics import METRIC_WORDS
from gsp_tune.record.selection import LUCKY_ITEMS
from gsp_tune.report.formats import percent
from gsp_tune.report.naming import pretrained_on, pretraining_of, role_in_words, settings_of
from gsp_tune.report.questions.answer import Answer, joined
from gsp_tune.report.results import CellResult
from gsp_tune.wording import counted

QUESTION = "Which model predicts?"
KNOWLEDGE = {"names": "the classes' names", "source": "the source's labels"}
RULE_WORDS = {
    "best": "the trial that validated best, and in a tie the sparsest",
    "one-se": "the sparsest trial within one standard error of the best",
    "likeliest": "the trial whose probabilities fit the labels best (the least log loss) among "
    f"those within {LUCKY_ITEMS} right answers of the best, since so small a lead is often luck",
}


def of_cell(cell: CellResult) -> Answer:
    """The model that predicts, and then the winner."""
    details = _about_knowledge(cell) + _about_other_model(cell) + _about_winner(cell)
    return Answer(QUESTION, [f"{_predictor(cell)} {_use_of_labels(cell)}"], details)


def of_cells(cells: Sequence[CellResult]) -> Answer:
    """How often each kind of model predicts."""
    roles = Counter(cell.predicting_role for cell in cells if cell.choice.models)
    shares = [f"{role_in_words(role)} in {count}" for role, count in roles.most_common()]
    predicting = "No model was kept."
    if shares:
        predicting = f"The model that predicts is {joined(shares)} of them."
    found = (
        f"The sweep found a winner in {counted(len(cells), 'cell')} (separate searches), "
        f"{pretraining_of(cells)}."
    )
    return Answer(QUESTION, [f"{found} {predicting}"])


def _predictor(cell: CellResult) -> str:
    choice, role, winner = cell.choice, cell.predicting_role, cell.roles["winner"]
    opening = "The model that predicts is"
    if role not in choice.models:
        opening = "No model was kept, but the one that would predict is"
    if role == "ensemble":
        n_models = len(choice.members)
        if choice.trial is None:
            is_plain = len({round(member.weight, 9) for member in choice.members}) == 1
            kind = "the plain average" if is_plain else "an average"
            return f"{opening} an ensemble: {kind} of {counted(n_models, 'model')}."
        kind = (
            f": a weighted average of {n_models} models" if n_models > 1 else " of just one model"
        )
        among = f", chosen among {choice.compared:,}" if choice.compared > n_models else ""
        return f"{opening} an ensemble{kind}{among}."
    if role != "winner":
        ours, theirs = (percent(cell.roles[name].outcome.score) for name in (role, "winner"))
        return (
            f"{opening} the simple baseline {role}, which validated better than the search's "
            f"winner ({ours} against {theirs})."
        )
    settings = settings_of(winner.values, [])
    if source := pretrained_on(winner.values):
        settings += f", pre-trained on {source}"
    name = f"the winner of {counted(len(cell.trials), 'trial')}"
    if choice.trial is None:
        name = "the default one"
    return f"{opening} {name}: {settings}."


def _use_of_labels(cell: CellResult) -> str:
    """How the labels were divided between training and validation."""
    entry, n_validated = cell.entry, cell.roles["winner"].outcome.held_out
    if not entry.n_train:
        values = [member.values for member in cell.choice.members] or [cell.roles["winner"].values]
        return f"There is no label, so it goes by {joined(list(_knowledge_in(values)))} alone."
    if cell.choice.trial is None:
        return "No search was possible, because no label is left to validate on."
    n_splits = entry.fixed["splits"]
    # The splits of a dataset with its own validation set all validate on the same items.
    if cell.estimate and entry.fixed["shots"] == "all" and n_validated > entry.n_val:
        n_folds, n_labels = min(FOLDS, n_splits, n_validated), sum(cell.estimate.label_counts)
        repeated = "repeated " if n_splits > n_folds else ""
        return (
            f"Each trial was scored by {repeated}{n_folds}-fold cross-validation on "
            f"{counted(n_labels, 'label')}."
        )
    repeats = f", in each of {n_splits} splits" if n_splits > 1 else ""
    return (
        f"A trial trains on {counted(entry.n_train, 'label')} and validates on "
        f"{entry.n_val:,}{repeats}."
    )


def _knowledge_in(configurations: Sequence[Mapping[str, Any]]) -> dict[str, list[int]]:
    """For each thing that some heads go by in place of labels, the places of those heads."""
    places: dict[str, list[int]] = {}
    for place, values in enumerate(configurations):
        if words := KNOWLEDGE.get(values.get("head", "").removesuffix("-prototypes")):
            places.setdefault(words, []).append(place)
    return places


def _about_knowledge(cell: CellResult) -> list[str]:
    """How much of an ensemble rests on the classes' names, or on a source's labels."""
    members = cell.choice.members if cell.entry.n_train else []
    return [
        f"Of its weight, {sum(members[place].weight for place in places):.0%} goes to models "
        f"that go by {words}."
        for words, places in _knowledge_in([member.values for member in members]).items()
    ]


def _about_other_model(cell: CellResult) -> list[str]:
    """What to know where the winner is not the model that predicts."""
    if cell.predicting_role == "winner" or "winner" not in cell.choice.models:
        return []
    lines = ["To predict with the winner alone, run: gsp-tune predict DIR --role winner"]
    if cell.predicting_role == "ensemble" and cell.choice.trial is not None:
        lines.insert(0, "An average depends less on luck than the best of many trials does.")
    return lines


def _about_winner(cell: CellResult) -> list[str]:
    """Which settings won, and by what rule."""
    winner = cell.roles["winner"]
    settings = settings_of(winner.values, cell.entry.searched)
    source = pretrained_on(winner.values)
    encoder = f" Its encoder was pre-trained on {source}." if source else ""
    if cell.choice.trial is None:
        n_labels = counted(cell.entry.n_train, "label")
        return [f"The winner has the default settings, trained on {n_labels}: {settings}.{encoder}"]
    trial = next((t for t in cell.trials if t.number == cell.choice.trial), winner)
    searched, retrained = percent(trial.outcome.score), percent(winner.outcome.score)
    lines = [
        f"Chosen on validation ({searched} {METRIC_WORDS[winner.outcome.metric]}) from "
        f"{counted(len(cell.trials), 'trial')}, the winner is trial {cell.choice.trial}: "
        f"{settings}.{encoder}"
    ]
    if why := _why_this_trial(cell, searched):
        lines.append(why)
    if retrained != searched:
        lines.append(
            f"When it was trained again on its own, the winner scored {retrained} on "
            "validation. Training in a batch of trials or on a GPU rounds numbers "
            "differently, and such differences can grow."
        )
    return lines


def _why_this_trial(cell: CellResult, score: str) -> str:
    """Gives the rule where the winner is not the highest trial, or was selected again."""
    best, rule, sentences = cell.path.marks.get("best"), cell.rule, []
    if best and best.number != cell.choice.trial:
        highest = percent(best.outcome.score)
        how = "just as well" if highest == score else f"higher ({highest})"
        sentences.append(f"Trial {best.number} validated {how}, but did not win.")
    elif not cell.choice.rule:
        return ""
    when = " after the sweep" if cell.choice.rule else ""
    sentences.append(
        f"The winner was selected{when} by the rule {rule.select}, which takes "
        f"{RULE_WORDS[rule.select]}."
    )
    if rule.min_sparsity:
        sentences.append(f"Only trials of {percent(rule.min_sparsity)} sparsity or more counted.")
    return " ".join(sentences)
