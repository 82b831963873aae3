"""
A few known labels
==================

Five random images of each of the digits 1 to 9 are labelled. Their clusters take those names, and
the zeros are left to be discovered.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import skdcr

X, digits = load_digits(return_X_y=True)
words = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
known, rng = np.full(len(X), None), np.random.default_rng(0)
for digit, word in enumerate(words, 1):
    known[rng.choice(np.flatnonzero(digits == digit), 5, replace=False)] = word

model = skdcr.CCGLMultiViewClustering(10, random_state=0).fit(X, known_labels=known)
names = model.cluster_names_[model.labels_]
for name in model.cluster_names_:
    counts = np.bincount(digits[names == name])
    share = counts.max() / counts.sum()
    print(f"{name:10} {counts.sum():4} images, {share:4.0%} are {counts.argmax()}")
skdcr.plot.embedding(model, color_by=names)
plt.show()
