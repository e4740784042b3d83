"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ModelArgument = Annotated[
    str, typer.Argument(metavar="DIR", help="A sweep's folder, a model's file or an MLflow URI.")
]
TableOption = Annotated[
    Path, typer.Option(metavar="FILE", help="Where to write: a .csv, .tsv, .parquet or .xlsx file.")
]
CellOption = Annotated[
    str | None,
    typer.Option(help="Which of a sweep's separate searches to use, such as method=gsfp,seed=1."),
]
RoleOption = Annotated[
    str | None,
    typer.Option(
        help="Use ensemble, winner, propagate or logistic. The default is the model that the "
        "sweep's verdict names."
    ),
]
TrustCode = Annotated[
    bool,
    typer.Option("--trust-code", help="Allow the Python code that is stored in the model to run."),
]
