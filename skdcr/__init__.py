"""Deep clustering of graphs and multi-view data, as scikit-learn estimators."""

from . import datasets, metrics, model_selection, plot
from ._anndata import cluster_anndata
from ._ccgl.estimator import CCGLMultiViewClustering
from ._exploration.editing import merge_clusters, rename_clusters, split_cluster
from ._exploration.matching import match_clusters
from ._exploration.suggestions import suggest_pairs
from ._exploration_mixin import Alternative, ClusterChanges
from ._idcrn.estimators import DCRNClustering, DFCNClustering, IDCRNClustering
from ._inspection.assess import ClusterAssessment, assess_clusters
from ._inspection.describe import describe_clusters
from ._inspection.layout import compute_map
from ._report.report import Report, write_report
from ._validation.graph import Graph
from ._validation.transactions import group_transactions
from ._validation.views import PerView, Views

__version__ = "0.1.0"

__all__ = [
    "Alternative",
    "CCGLMultiViewClustering",
    "ClusterAssessment",
    "ClusterChanges",
    "DCRNClustering",
    "DFCNClustering",
    "Graph",
    "IDCRNClustering",
    "PerView",
    "Report",
    "Views",
    "assess_clusters",
    "cluster_anndata",
    "compute_map",
    "datasets",
    "describe_clusters",
    "group_transactions",
    "match_clusters",
    "merge_clusters",
    "metrics",
    "model_selection",
    "plot",
    "rename_clusters",
    "split_cluster",
    "suggest_pairs",
    "write_report",
]
