"""What the report calls a configuration, a role and a source of pre-training."""

from collections.abc import Iterable, Sequence
from typing import Any

from gsp_tune.record.sweep import CellRecord
from gsp_tune.report.formats import number

ANY_VIEW = "no-*-view"
ROLE_WORDS = {
    "ensemble": "the ensemble",
    "winner": "the winner",
    "dense": "a prompt on all features (λ = 0)",
    "no-prompt": "no prompt",
    "random-encoder": "an encoder that is not pre-trained",
    "no-weighting": "unscaled features",
    "linear-head": "a linear classifier as its head",
    "no-refinement": "prototypes that the unlabelled items do not refine",
    "no-whitening": "no whitening",
    ANY_VIEW: "itself without the {} view",
    "no-diffusion": "predictions that are not smoothed over the graph",
    "no-spreading": "no label spreading",
    "mean-pooling": "mean pooling in place of the sum",
    "one-layer": "an encoder of one layer",
    "propagate": "the baseline propagate",
    "logistic": "logistic regression",
    "majority": "always answering the commonest class",
}
"""Each role as a sentence names it, in the order in which roles are listed."""


def role_in_words(role: str) -> str:
    """Names a role within a sentence, as in 'the winner against no prompt'."""
    view = role.removeprefix("no-").removesuffix("-view")
    return ROLE_WORDS[_kind_of(role)].format(view)


def in_listed_order(roles: Iterable[str]) -> list[str]:
    """The different roles, in the order of `ROLE_WORDS`."""
    order = list(ROLE_WORDS)
    return sorted(dict.fromkeys(roles), key=lambda role: order.index(_kind_of(role)))


def _kind_of(role: str) -> str:
    """The role's entry in `ROLE_WORDS`. All roles that leave out a view share one."""
    return ANY_VIEW if role.endswith("-view") else role


def key_in_words(key: str) -> str:
    """A key as sentences and tables show it."""
    return "λ" if key == "lam" else key


def settings_of(values: dict[str, Any], searched: Sequence[str]) -> str:
    """Names a configuration by its searched keys, as in 'gsfp with λ = 0.0003, lr = 0.001'."""
    keys = [
        key
        for key in dict.fromkeys(["lam", "nonzeros", *searched])
        if key in values and key != "method"
    ]
    listed = ", ".join(f"{key_in_words(key)} = {number(values[key])}" for key in keys)
    return values["method"] + (f" with {listed}" if listed else "")


def pretrained_on(values: dict[str, Any]) -> str:
    """The graph that a configuration's encoder was pre-trained on; empty if there was none."""
    if values.get("pretrain.objective") == "none":
        return ""
    if checkpoint := values.get("pretrain.checkpoint"):
        return f"the data of checkpoint {checkpoint}"
    source = values.get("pretrain.dataset", "")
    return f"{values['dataset']} itself" if source == "target" else source


def pretraining_of(cells: Iterable[CellRecord]) -> str:
    """Says how the cells' winners were pre-trained, as in 'pre-trained on Photo'."""
    winners = [cell.winner.values for cell in cells if cell.winner]
    sources = dict.fromkeys(filter(None, map(pretrained_on, winners)))
    all_on_target = all(values.get("pretrain.dataset", "target") == "target" for values in winners)
    if len(sources) > 1 and all_on_target:
        return "pre-trained on each dataset itself"
    return f"pre-trained on {' or '.join(sources)}" if sources else "with no pre-trained encoder"


def cell_in_words(cell: CellRecord) -> str:
    """A cell's name, with spaces at which a line can break."""
    return cell.name.replace(",", ", ")
