"""
From ambiguous data to the intended clusters
============================================

These customers differ in what they buy and, independently, in when they shop. Both are good
clusterings, and the fit cannot know that we mean the second.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import skdcr

rng = np.random.default_rng(0)
taste, habit = rng.integers(3, size=(2, 1200))
baskets = pd.DataFrame(
    rng.normal(20, 3, (1200, 3)) + 20 * np.eye(3)[taste], columns=["food", "books", "tools"]
)
visits = pd.DataFrame(
    rng.normal(10, 2, (1200, 3)) + 10 * np.eye(3)[habit], columns=["morning", "noon", "evening"]
)
customers = baskets.join(visits).rename(index="c{:04}".format)

model = skdcr.CCGLMultiViewClustering(3, random_state=0).fit(customers)
print(model.alternatives_)
skdcr.plot.alternatives(model)

# %%
# One way is to read what sets the other partition's clusters apart, and to follow it.

print(skdcr.describe_clusters(model, customers, alternative=1, n_features=1, n_examples=0))
followed = model.follow_alternative(1)

# %%
# The other way is to answer a few questions. Here the true habits stand in for a person.

habit_of = dict(zip(customers.index, habit, strict=True))
answers = {"must_link": [], "cannot_link": []}
for _ in range(5):
    [(first, second)] = skdcr.suggest_pairs(model, 1, **answers)
    is_linked = habit_of[first] == habit_of[second]
    answers["must_link" if is_linked else "cannot_link"].append((first, second))
steered = skdcr.CCGLMultiViewClustering(3, random_state=0).fit(customers, **answers)

for name, each in {"first fit": model, "followed": followed, "five answers": steered}.items():
    print(f"{name:13} ARI with the habits: {adjusted_rand_score(habit, each.labels_):.2f}")

# %%
# One level down, the hierarchy divides each habit by taste.

finer = steered.cut_tree(9)
print(f"ARI of 9 clusters with both: {adjusted_rand_score(3 * taste + habit, finer):.2f}")
skdcr.plot.dendrogram(steered)
plt.show()
