"""Stands in for the person who labels: writes each invented shop's trade into the given file."""

import sys

import pandas as pd

TRADES = ["bakery", "bar", "books"]

sheet = pd.read_csv(sys.argv[1], dtype=str)
sheet["label"] = [TRADES[int(shop) % len(TRADES)] for shop in sheet["id"]]
sheet.to_csv(sys.argv[1], index=False)
