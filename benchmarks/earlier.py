"""`sweep recommended` on the draws of `own_graphs`, through calls that every release has.

To measure an earlier release, put its `gsp_tune` and `search_spaces` first on `PYTHONPATH`.
"""

import gsp_tune
from benchmarks.draws import KEYS, Draw, parser_for, runs
from gsp_tune.cluster.connection import connect
from gsp_tune.config.settings import Resources


def measured(draw: Draw) -> dict[str, float]:
    keys = KEYS | {"dataset": draw.saved(), "resources.workers": 1}
    swept = gsp_tune.sweep("recommended", keys, out=draw.folder / "sweep", progress=False)
    return draw.figures(gsp_tune.load(swept.folder).predict().filter(regex="^score_").to_numpy())


def main() -> None:
    arguments = parser_for("earlier", __doc__).parse_args()
    with connect(None, Resources()):  # One Ray for all the sweeps.
        means = runs(arguments, measured).groupby(["graph", "labels"], sort=False).mean()
    print(means.round(1).to_string())


if __name__ == "__main__":
    main()
