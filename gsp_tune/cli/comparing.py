"""`gsp-tune report A B`: several sweeps side by side."""

from pathlib import Path
from typing import TYPE_CHECKING

from gsp_tune.cli.terminal import print_rows, say
from gsp_tune.errors import GspTuneError

if TYPE_CHECKING:
    from gsp_tune.record.folder import SweepFolder
    from gsp_tune.workspace import Workspace


def print_comparison(
    folders: list["SweepFolder"], baseline: str | None, to: Path | None, workspace: "Workspace"
) -> None:
    """Prints the test results against the `baseline`, and writes them `to` two files.

    Without a baseline it prints each model's estimate, and the test results if they are comparable.
    """
    from gsp_tune.report.comparison import Comparison, write_comparison
    from gsp_tune.report.results import Results
    from gsp_tune.report.rounds import rounds_table

    sweeps, remarks = [Results.read(folder) for folder in folders], []
    if baseline:
        comparison = Comparison(sweeps)
        tables = [comparison.accuracy_table(), comparison.difference_table(baseline)]
    else:
        rounds = [
            cell.as_round(sweep.folder.path.name + (f" ({cell.name})" if sweep.cells[1:] else ""))
            for sweep in sweeps
            for cell in sweep.cells
        ]
        tables = [rounds_table(rounds, "What to expect of each sweep's model")]
        if sum(any(cell.entry.n_test for cell in sweep.cells) for sweep in sweeps) > 1:
            try:
                tables.append(Comparison(sweeps).accuracy_table())
            except GspTuneError as error:
                remarks.append(f"The test results cannot be compared. {error}")
    if to:
        write_comparison(tables, to, workspace)
        remarks.append(f"Wrote {to}.md and {to}.tex")
    for table in tables:
        say("", table.title)
        print_rows(table.headers, table.rows)
    say(*remarks)
