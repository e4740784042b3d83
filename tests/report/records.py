"""Records with chosen contents, made from the record of a small search."""

from dataclasses import replace

import numpy as np

from gsp_tune.record.documents import Benefit, Member

UNTRAINED = {"method": "no-prompt", "epochs": 0}
BENEFITS = {
    "graph": Benefit(mean=0.12, low=0.05, high=0.19),
    "pretraining": Benefit(mean=0.002, low=-0.01, high=0.014),
    "prompt": Benefit(mean=-0.001, low=-0.004, high=0.002),
}


def with_choice(cell, **changes):
    return replace(cell, choice=cell.choice.model_copy(update=changes))


def with_ensemble(cell):
    """The ensemble answers as the winner does, but gets every other test item right."""
    winner, choice = cell.winner, cell.choice
    arrays = {"test_labels": winner.arrays["test_labels"]}
    if winner.is_tested:
        predictions = winner.arrays["predictions"].copy()
        predictions[:, ::2] = arrays["test_labels"][::2]
        arrays |= {"predictions": predictions, "confidence": np.full(predictions.shape, 0.9)}
    evaluation = replace(
        winner,
        values={"dataset": cell.dataset, "method": "ensemble"},
        outcome=replace(winner.outcome, sparsity=None, curves={}),
        arrays=arrays,
    )
    spread = winner.values | UNTRAINED | {"views": "raw+neighbours", "spreading": 0.5}
    spread.pop("lam", None)
    score = winner.outcome.score
    members = [
        Member(source="trial", number=0, values=winner.values, weight=0.4, score=score),
        Member(source="portfolio", number=3, values=spread, weight=0.3, score=score),
        Member(source="portfolio", number=4, values=spread | {"hops": 7}, weight=0.2, score=score),
        Member(source="control", number=None, values={"method": "logistic"}, weight=0.1, score=0.5),
    ]
    estimates = {"ensemble": replace(cell.estimate, high=0.999)} if cell.estimate else {}
    cell = with_choice(
        cell,
        members=members,
        compared=30,
        benefits=BENEFITS if score else {},
        models=choice.models | {"ensemble": "key"},
        estimates=choice.estimates | estimates,
    )
    return replace(cell, roles=cell.roles | {"ensemble": evaluation})
