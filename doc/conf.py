from pathlib import Path

from sphinx_gallery.sorting import ExplicitOrder

import skdcr

project = "skdcr"
copyright = "2027, the skdcr developers"
release = skdcr.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.doctest",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
    # Equations become images, so that the manual reads offline.
    "matplotlib.sphinxext.mathmpl",
]
exclude_patterns = ["_build"]
html_theme = "pydata_sphinx_theme"
html_title = "skdcr"
html_theme_options = {"header_links_before_dropdown": 5}
html_sidebars = {page.stem: [] for page in Path(__file__).parent.glob("*.rst")}
mathmpl_fontsize = 13.0
mathmpl_srcset = ["2x"]

autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,list",
    # scikit-learn's own docstrings for these link into its manual.
    "exclude-members": "get_metadata_routing,set_output,"
    + ",".join(f"set_{name}_request" for name in ("fit", "predict", "transform", "score", "split")),
}
numpydoc_show_class_members = False
# pytest runs the docstrings' examples, and this build runs the pages'.
doctest_test_doctest_blocks = ""
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "filename_pattern": r"\.py$",
    "within_subsection_order": ExplicitOrder(
        ["plot_01_quick_start.py", "customers.py", "documents.py", "cells.py", "compare.py", "*"]
    ),
    "abort_on_example_error": True,
}
