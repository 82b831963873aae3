"""
Segmenting customers
====================

From a table of customers and a table of their purchases to a report for a colleague.
"""

# %%
# These two tables stand in for your own.

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
aisles = np.array(
    [
        ["nappies", "baby food", "wipes", "cereal", "juice"],
        ["wine", "cheese", "olives", "coffee", "salmon"],
        ["noodles", "cola", "pizza", "crisps", "beer"],
        ["tea", "marmalade", "biscuits", "seeds", "soup"],
    ]
)
segment, buyer = rng.integers(4, size=1500), rng.integers(1500, size=15_000)
customers = pd.DataFrame(
    {
        "customer": [f"C{index:04}" for index in range(1500)],
        "age": rng.normal(np.array([34, 45, 23, 68])[segment], 6).round(),
        "channel": np.where(
            rng.random(1500) < np.array([0.7, 0.4, 0.8, 0.1])[segment], "app", "shop"
        ),
        "joined": pd.Timestamp("2026-12-01") - pd.to_timedelta(rng.integers(2000, size=1500), "D"),
    }
)
aisle = np.where(rng.random(15_000) < 0.6, segment[buyer], rng.integers(4, size=15_000))
orders = pd.DataFrame(
    {
        "customer": customers["customer"].to_numpy()[buyer],
        "product": aisles[aisle, rng.integers(5, size=15_000)],
        "spent": rng.gamma(2, 3, 15_000).round(2),
    }
)

# %%
# The purchases become one basket for each customer, which the fit weighs against the other columns.

import skdcr

table = skdcr.group_transactions(orders, "customer", "product", "spent", table=customers)
model = skdcr.CCGLMultiViewClustering(4, random_state=0).fit(table)
skdcr.write_report(model, table, "customers.html", title="Customer segments")
