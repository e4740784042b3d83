"""The benchmarks known by name, and the paper's protocol for each."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class EgoRule:
    """How the subgraph around a node is chosen.

    It reaches `hops` hops. It grows, up to five hops, until it has `least` nodes, and is then cut
    down to `most`.
    """

    hops: int = 2
    least: int = 1
    most: int = 100


class Counts(NamedTuple):
    """A dataset's size as PyG loads it. For a set of graphs, `nodes` and `edges` are means."""

    nodes: float
    edges: float
    features: int
    classes: int
    graphs: int = 1


@dataclass(frozen=True)
class Benchmark:
    """A dataset that is known by name."""

    name: str
    family: str
    """Which reader in `benchmarks.py` loads it."""
    raw: str
    """The folder of its raw files, below a data folder."""
    ego: EgoRule | None = None
    """How a node's subgraph is chosen. It is None for a set of graphs."""
    paper_features: str = "raw"
    """How the paper scales its features."""
    folds: int = 0
    """How many public splits come with it."""


_CITATIONS = EgoRule(hops=2, least=100, most=300)
_ONE_HOP = EgoRule(hops=1, least=1, most=300)
_COAUTHORS = EgoRule(hops=1, least=10, most=30)

BENCHMARKS = {
    benchmark.name.casefold(): benchmark
    for benchmark in (
        Benchmark("Cora", "planetoid", "Cora/raw", _CITATIONS, "row-normalised", folds=1),
        Benchmark("CiteSeer", "planetoid", "CiteSeer/raw", _CITATIONS, "row-normalised", folds=1),
        Benchmark("PubMed", "planetoid", "PubMed/raw", _CITATIONS, "row-normalised", folds=1),
        Benchmark("Photo", "amazon", "Photo/raw", _ONE_HOP),
        Benchmark("Computers", "amazon", "Computers/raw", _ONE_HOP),
        Benchmark("CS", "coauthor", "CS/raw", _COAUTHORS),
        Benchmark("Physics", "coauthor", "Physics/raw", _COAUTHORS),
        Benchmark("Wisconsin", "webkb", "wisconsin/raw", _ONE_HOP, folds=10),
        Benchmark("Cornell", "webkb", "cornell/raw", _ONE_HOP, folds=10),
        Benchmark("Chameleon", "wikipedia", "chameleon/geom_gcn/raw", _ONE_HOP, folds=10),
        Benchmark("Texas", "webkb", "texas/raw", _ONE_HOP, folds=10),
        Benchmark("Squirrel", "wikipedia", "squirrel/geom_gcn/raw", _ONE_HOP, folds=10),
        Benchmark("Actor", "actor", "Actor/raw", _ONE_HOP, folds=10),
        Benchmark("Roman-empire", "heterophilous", "roman_empire/raw", _ONE_HOP, folds=10),
        Benchmark("Amazon-ratings", "heterophilous", "amazon_ratings/raw", _ONE_HOP, folds=10),
        Benchmark("Minesweeper", "heterophilous", "minesweeper/raw", _ONE_HOP, folds=10),
        Benchmark("Tolokers", "heterophilous", "tolokers/raw", _ONE_HOP, folds=10),
        Benchmark("Questions", "heterophilous", "questions/raw", _ONE_HOP, folds=10),
        Benchmark("ogbn-arxiv", "arxiv", "ogbn_arxiv/raw", _CITATIONS),
        Benchmark("Flickr", "flickr", "Flickr/raw", _ONE_HOP, folds=1),
        Benchmark("COX2", "tu", "COX2/raw"),
        Benchmark("MUTAG", "tu", "MUTAG/raw"),
        Benchmark("IMDB-BINARY", "tu", "IMDB-BINARY/raw", paper_features="degree"),
        Benchmark("IMDB-MULTI", "tu", "IMDB-MULTI/raw", paper_features="degree"),
        Benchmark("REDDIT-MULTI-5K", "tu", "REDDIT-MULTI-5K/raw", paper_features="degree"),
        Benchmark("DD", "tu", "DD/raw"),
        Benchmark("digits", "digits", "", EgoRule()),
        Benchmark("digits-clean", "digits", "", EgoRule()),
        Benchmark("digits-streaked", "digits", "", EgoRule()),
    )
}

# What is loaded must have these. They are from the paper's Table I, and PyG's and TUDataset's own.
PUBLISHED = {
    "Cora": Counts(2708, 10_556, 1433, 7),
    "CiteSeer": Counts(3327, 9104, 3703, 6),
    "PubMed": Counts(19_717, 88_648, 500, 3),
    "Photo": Counts(7650, 238_162, 745, 8),
    "Computers": Counts(13_752, 491_722, 767, 10),
    "CS": Counts(18_333, 163_788, 6805, 15),
    "Physics": Counts(34_493, 495_924, 8415, 5),
    "Wisconsin": Counts(251, 515, 1703, 5),
    "Cornell": Counts(183, 298, 1703, 5),
    "Chameleon": Counts(2277, 36_101, 2325, 5),
    "Texas": Counts(183, 325, 1703, 5),
    "Squirrel": Counts(5201, 217_073, 2089, 5),
    "Actor": Counts(7600, 30_019, 932, 5),
    "Roman-empire": Counts(22_662, 2 * 32_927, 300, 18),
    "Amazon-ratings": Counts(24_492, 2 * 93_050, 300, 5),
    "Minesweeper": Counts(10_000, 2 * 39_402, 7, 2),
    "Tolokers": Counts(11_758, 2 * 519_000, 10, 2),
    "Questions": Counts(48_921, 2 * 153_540, 301, 2),
    "ogbn-arxiv": Counts(169_343, 1_166_243, 128, 40),
    "Flickr": Counts(89_250, 899_756, 500, 7),
    "COX2": Counts(41.22, 2 * 43.45, 35, 2, 467),
    "MUTAG": Counts(17.93, 2 * 19.79, 7, 2, 188),
    "IMDB-BINARY": Counts(19.77, 2 * 96.53, 0, 2, 1000),
    "IMDB-MULTI": Counts(13.00, 2 * 65.94, 0, 3, 1500),
    "REDDIT-MULTI-5K": Counts(508.52, 2 * 594.87, 0, 5, 4999),
    "DD": Counts(284.32, 2 * 715.66, 89, 2, 1178),
}


def benchmark_named(spec: object) -> Benchmark | None:
    """Returns the benchmark of that name, in any letter case, or None for anything else."""
    return BENCHMARKS.get(spec.casefold()) if isinstance(spec, str) else None
