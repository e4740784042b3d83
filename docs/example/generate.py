"""Writes nodes.csv and edges.csv beside this file: 150 invented shops, 60 with a known trade."""

from pathlib import Path

import numpy as np
import pandas as pd

SHOPS, LABELLED, LINKS = 150, 60, 900

rng = np.random.default_rng(0)
trade = np.arange(SHOPS) % 3
ids = np.array([f"{number:03}" for number in range(SHOPS)])
nodes = {
    "id": ids,
    "label": np.where(np.arange(SHOPS) < LABELLED, np.array(["bakery", "bar", "books"])[trade], ""),
    "opens_at": rng.normal(np.array([8, 14, 10])[trade], 3).clip(0, 23).round(),
    "mean_sale": rng.lognormal(np.array([2, 2.8, 3])[trade], 0.6).round(2),
    "staff": rng.integers(1, 9, SHOPS),
    "district": rng.choice(["north", "centre", "harbour"], SHOPS),
}
# Shops that share customers are linked, and mostly have the same trade.
u, v = rng.integers(SHOPS, size=(2, LINKS))
kept = (u != v) & ((trade[u] == trade[v]) | (rng.random(LINKS) < 0.15))

here = Path(__file__).parent
pd.DataFrame(nodes).to_csv(here / "nodes.csv", index=False)
pd.DataFrame({"source": ids[u[kept]], "target": ids[v[kept]]}).to_csv(
    here / "edges.csv", index=False
)
