"""
A monthly refit that keeps its cluster numbers
==============================================

In February some customers change segment, some join, and a new segment appears. The refit sees all
of that, and ``match_clusters`` gives its clusters January's numbers.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import skdcr

rng = np.random.default_rng(0)
profiles = np.array([[20, 2], [25, 9], [60, 3], [70, 10], [110, 6]])


def draw_customers(segments):
    values = profiles[segments] + rng.normal(size=(len(segments), 2)) * [4, 0.7]
    return pd.DataFrame(values, columns=["basket", "visits"]).rename_axis("customer")


segments = rng.choice(4, 1000, p=[0.3, 0.28, 0.22, 0.2])
january = draw_customers(segments)
segments[:100] = 3
february = draw_customers(np.r_[segments, rng.choice(4, 100), np.full(350, 4)])

earlier = skdcr.IDCRNClustering(range(3, 9), random_state=0).fit(january)
refit = skdcr.IDCRNClustering(range(3, 9), random_state=0).fit(february)
matched = skdcr.match_clusters(refit, earlier)
print(matched.cluster_changes_)

panels = {
    "January": (january, earlier),
    "February, refitted": (february, refit),
    "February, matched": (february, matched),
}
_, axes = plt.subplots(1, 3, figsize=(10, 3.4), sharex=True, sharey=True, layout="constrained")
for ax, (title, (table, model)) in zip(axes, panels.items(), strict=True):
    ax.scatter(table["basket"], table["visits"], c=plt.cm.tab10(model.labels_), s=5)
    for number, center in table.groupby(model.labels_).mean().iterrows():
        ax.text(*center, number, ha="center", va="center", bbox={"boxstyle": "circle", "fc": "w"})
    ax.set(title=title, xlabel="Mean basket")
axes[0].set_ylabel("Visits")
plt.show()
