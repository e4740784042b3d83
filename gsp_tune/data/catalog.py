"""The benchmarks known by name, and the paper's protocol for each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EgoRule:
    """An ego subgraph has `hops` hops, grown up to five until `least` nodes, cut to `most`."""

    hops: int = 2
    least: int = 1
    most: int = 100


@dataclass(frozen=True)
class Benchmark:
    name: str
    family: str
    """Which reader in `benchmarks.py` loads it."""
    raw: str
    """The folder of its raw files, below a data folder."""
    ego: EgoRule | None = None
    """None for a set of graphs."""
    paper_features: str = "raw"


_CITATIONS = EgoRule(2, 100, 300)
_ONE_HOP = EgoRule(1, 1, 300)
_COAUTHORS = EgoRule(1, 10, 30)

BENCHMARKS = {
    benchmark.name.casefold(): benchmark
    for benchmark in (
        Benchmark("Cora", "planetoid", "Cora/raw", _CITATIONS, "row-normalised"),
        Benchmark("CiteSeer", "planetoid", "CiteSeer/raw", _CITATIONS, "row-normalised"),
        Benchmark("PubMed", "planetoid", "PubMed/raw", _CITATIONS, "row-normalised"),
        Benchmark("Photo", "amazon", "Photo/raw", _ONE_HOP),
        Benchmark("Computers", "amazon", "Computers/raw", _ONE_HOP),
        Benchmark("CS", "coauthor", "CS/raw", _COAUTHORS),
        Benchmark("Physics", "coauthor", "Physics/raw", _COAUTHORS),
        Benchmark("Wisconsin", "webkb", "wisconsin/raw", _ONE_HOP),
        Benchmark("Cornell", "webkb", "cornell/raw", _ONE_HOP),
        Benchmark("Chameleon", "wikipedia", "chameleon/geom_gcn/raw", _ONE_HOP),
        Benchmark("ogbn-arxiv", "arxiv", "ogbn_arxiv/raw", _CITATIONS),
        Benchmark("Flickr", "flickr", "Flickr/raw", _ONE_HOP),
        Benchmark("COX2", "tu", "COX2/raw"),
        Benchmark("MUTAG", "tu", "MUTAG/raw"),
        Benchmark("IMDB-BINARY", "tu", "IMDB-BINARY/raw", None, "degree"),
        Benchmark("IMDB-MULTI", "tu", "IMDB-MULTI/raw", None, "degree"),
        Benchmark("REDDIT-MULTI-5K", "tu", "REDDIT-MULTI-5K/raw", None, "degree"),
        Benchmark("DD", "tu", "DD/raw"),
        Benchmark("digits", "digits", "", EgoRule()),
    )
}


def benchmark_named(spec: object) -> Benchmark | None:
    return BENCHMARKS.get(spec.casefold()) if isinstance(spec, str) else None


# What a `dataset` mapping may name.
FILE_KEYS = ("nodes", "edges", "features", "graphs")
COLUMN_KEYS = ("id", "label", "split", "graph", "source", "target")
