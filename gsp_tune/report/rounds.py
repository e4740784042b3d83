"""What to expect of several sweeps' models, side by side. That needs no test set."""

from collections.abc import Sequence

from gsp_tune.metrics import METRIC_WORDS
from gsp_tune.record.documents import Round
from gsp_tune.report.formats import TextTable
from gsp_tune.report.text_tables import expected


def rounds_table(rounds: Sequence[Round], title: str) -> TextTable:
    """A row for each, with its labels and its estimate."""
    rows = [
        {
            "Sweep": each.name,
            "Labels": f"{each.n_labels:,}",
            "Of them chosen": f"{each.n_chosen:,}" if any(r.n_chosen for r in rounds) else "",
            "Expected [95%]": expected(each.estimate) or "no estimate",
            "Metric": METRIC_WORDS[each.estimate.metric] if each.estimate else "",
        }
        for each in rounds
    ]
    return TextTable.of(title, rows)
