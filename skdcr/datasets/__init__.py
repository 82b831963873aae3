"""Generated data, public benchmarks and the field's file formats."""

from ._fetch import fetch_graph, fetch_multiview
from ._generate import make_attributed_graph, make_multiview
from ._matlab import load_mat

__all__ = ["fetch_graph", "fetch_multiview", "load_mat", "make_attributed_graph", "make_multiview"]
