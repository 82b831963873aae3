"""
Grouping documents
==================

From a column of text to a report on its topics.
"""

# %%
# The documents here are the summaries in the docstrings of five of SciPy's modules.

import inspect

import pandas as pd
from scipy import integrate, interpolate, linalg, ndimage, signal

texts = {
    f"{module.__name__}.{name}": text.split("Parameters\n")[0]
    for module in (integrate, interpolate, linalg, ndimage, signal)
    for name, function in inspect.getmembers(module, callable)
    if (text := inspect.getdoc(function))
}
documents = pd.DataFrame({"summary": texts})

# %%
# The column needs no vectoriser.

import skdcr

model = skdcr.CCGLMultiViewClustering(5, min_cluster_size=10, random_state=0).fit(documents)
skdcr.write_report(model, documents, "documents.html", title="SciPy's functions")
