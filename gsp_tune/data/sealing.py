"""Which labelled items are sealed for the test, where the data has no test set of its own."""

import numpy as np

from gsp_tune.data.graph import Dataset
from gsp_tune.data.order import lots

# With fewer labels a fifth of them is too noisy a test to be worth not training on.
LEAST_LABELS_TO_SEAL = 500
SEALED_SHARE, SEALED_SHARE_WITH_SHOTS = 0.2, 0.9
# Each class keeps a label to train on, and one to validate on.
LEAST_KEPT = 2


def sealed_by_id(dataset: Dataset, shots: int | None, seed: int) -> np.ndarray:
    """The sealed items, chosen by a random number that depends only on each item's id.

    A sealed item therefore stays sealed whatever else is added or labelled. A small class keeps
    back enough items to learn from, and those may be sealed once it has more labels. A
    chosen item is never sealed, since a test set has to be a random sample.
    """
    labelled = np.flatnonzero(dataset.is_sample)
    if not shots and len(labelled) < LEAST_LABELS_TO_SEAL:
        return labelled[:0]
    ids, labels = np.array(dataset.item_ids, object)[labelled], dataset.labels[labelled]
    drawn, sealed = lots(ids.tolist(), f"seal {seed}"), [labelled[:0]]
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        by_lot = members[np.argsort(drawn[members], kind="stable")]
        if shots:
            count = int((drawn[members] < SEALED_SHARE_WITH_SHOTS).sum()) - shots - 1
        else:
            count = min(int((drawn[members] < SEALED_SHARE).sum()), len(members) - LEAST_KEPT)
        sealed.append(labelled[by_lot[: max(count, 0)]])
    return np.sort(np.concatenate(sealed))


def sealed_by_position(dataset: Dataset, shots: int | None, seed: int) -> np.ndarray:
    """The sealed items of data whose rows never change, as a benchmark's: a share of each class."""
    members = [np.flatnonzero(dataset.labels == c) for c in range(len(dataset.classes))]
    if shots:
        # A class with nothing to spare is trained on and left out of validation and test.
        kept = [shots + max(1, round((len(items) - shots) / 10)) for items in members]
    elif sum(map(len, members)) >= LEAST_LABELS_TO_SEAL:
        kept = [len(items) - len(items) // 5 for items in members]
    else:
        kept = [len(items) for items in members]
    rng = np.random.default_rng([seed, 0])
    sealed = [rng.permutation(items)[n:] for items, n in zip(members, kept, strict=True)]
    return np.sort(np.concatenate(sealed))
