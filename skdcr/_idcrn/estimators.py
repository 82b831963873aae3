"""IDCRN and its two predecessors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from .base import GraphClustering


@dataclass(repr=False, eq=False, kw_only=True)
class IDCRNClustering(GraphClustering):
    """Cluster a graph's nodes with the Improved Dual Correlation Reduction Network.

    Cheap partitions of the features, the graph and both together vote on a consensus. IDCRN's
    objective then trains an encoder on it, which embeds fitted and new nodes. Time and memory are
    linear in nodes and edges.
    Read more in the :ref:`guide <idcrn>`.

    Parameters
    ----------
    n_clusters : int, range or "auto", default=8
        The number of clusters, or the numbers to choose from. "auto" chooses up to 128, and 1 if it
        finds no clusters.
    min_cluster_size : int, default=1
        The fewest fitted rows in a cluster.
    preprocessing : {"auto", "tfidf", "proportions", "standardize"} or None, default="auto"
        How columns are scaled before PCA. "auto" takes TF-IDF for values that are non-negative
        and mostly zero, and otherwise the scaling that shows the clearest clusters.
    graph_trust : float or "auto", default="auto"
        How far the given graph leads: it multiplies the graph's share of each diffusion step. At 0
        the graph only fills in missing features. From 0.5 its communities are candidates too.
        "auto" chooses 0 or 1, and warns if the graph and the features are unrelated.
    view_weights : list of float, dict by name or "auto", default="auto"
        Each view's relative weight, if the features are several views. Zero leaves a view out.
    n_neighbors : int, default=10
        Neighbours in the feature graph (the paper's epsilon).
    max_iter : int, default=30
        The most epochs, each one step on one batch. Zero skips training.
    device : str or torch.device, default="auto"
        "cpu", "cuda" or "cuda:<index>". "auto" takes CUDA where it is available. Data too large
        for the GPU stays on the host, and streams to it.
    random_state : int, RandomState or None, default=None
        An integer makes the result repeatable.
    verbose : bool, default=False
        Whether to show a progress bar.

    Other Parameters
    ----------------
    encoder : {"linear", "dfcn"}, default="linear"
        "linear" propagates once and trains an affine map on batches of rows. "dfcn" is the
        paper's network, which trains on the whole graph; see :meth:`paper`.
    n_components : int, default=160
        The most principal components to keep. Beyond 50,000 nodes, they are combined into
        ``max(48, 2 * n_clusters)`` columns.
    latent_size : int or None, default=None
        The most columns in ``embedding_``. None means ``max(20, 2 * n_clusters)``, and for the
        linear encoder at most 64.
    teleport : float or "auto", default="auto"
        PageRank's restart probability (alpha). Lower values smooth further along edges. "auto" is
        0.16 for the short diffusion and 0.08 for the long one.
    feature_mix : float or "auto", default="auto"
        The feature graph's share of each diffusion step. "auto" is 0.25 for the short diffusion
        and 0 for the long one.
    eigenvectors : bool, default=True
        Whether candidates may use a graph's eigenvectors. A graph without features uses them in
        any case.
    metric_learning : bool, default=True
        Whether a fit that follows no graph first learns a metric for the features.
    noise : float, default=0.1
        Standard deviation of the multiplicative feature noise.
    reconstruction_weight : float, default=0.1
        Weight of the reconstruction loss. Zero switches any term off.
    kl_weight : float, default=1.0
        Weight of the KL alignment (lambda).
    assign_labels : {"search", "kmeans"}, default="search"
        "search" takes the clusters from the candidates' vote. "kmeans" runs k-means on the
        diffused features instead, and again on the trained embedding.
    learning_rate : float, default=0.005
        Adam's step size.
    tol : float, default=0.002
        Stop when fewer than this fraction of nodes change cluster in ten epochs.
    batch_size : int, default=1024
        Rows in a step of the linear encoder. Many clusters raise it to 32 for each, up to 4096.
    pretrain_iter : (int, int), default=(30, 100)
        Epochs for the "dfcn" encoder's two autoencoders apart, then fused.
    init : {"pca", "random"}, default="pca"
        How the "dfcn" encoder starts: as a projection on the principal axes of the diffused
        features, or with the paper's random weights.
    normalize : bool, default=True
        Whether the "dfcn" encoder's embeddings are scaled to length one before they are clustered.
    diffusion_share : float, default=0.75
        The diffusion view's share in the "dfcn" encoder's embedding. Eq. 10 has 0.5.
    callback : callable or None, default=None
        Called as ``callback(epoch, embedding, labels)`` after each epoch, with read-only arrays.
        scikit-learn's callbacks are registered with :meth:`set_callbacks`.
    memory : str, joblib.Memory or None, default=None
        Where to cache the stages before training, for searches over training parameters.
    affinity_weight : float or "auto", default="auto"
        Weight of affinity recovery (Eq. 6). "auto" is 0.4 times the number of clusters, because the
        share of pairs within a cluster falls with that number.
    redundancy_weight : float, default=0.2
        Weight of redundancy reduction (Eq. 8).
    propagation_weight : float, default=10.0
        Weight of the propagation regulariser (gamma).
    edge_weight : float, default=0.5
        Weight of the agreement between each node and its neighbours, a term the paper lacks.
    confidence : float, default=0.9
        The fraction of nodes whose pseudo-labels refine the affinity target: those with the most
        votes, or for the "dfcn" encoder those nearest their centres.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each node. Clusters without a known class are numbered by falling size.
        A node with only missing values and no edges gets -1.
    embedding_ : ndarray of shape (n_samples, n_latent)
        The learned representation.
    cluster_centers_ : ndarray of shape (n_clusters, n_latent)
        The centres, in the embedding.
    candidates_ : list of dict
        Each candidate's "name", its "weight" in the :ref:`vote <evidence>`, and its "agreement"
        with ``labels_`` as NMI, in descending order of weight.
    alternatives_ : list of Alternative
        The :ref:`clearly different partitions <steering>`, starting with ``labels_``.
    linkage_ : ndarray of shape (n_leaves - 1, 4)
        The hierarchy, in SciPy's format. See :meth:`cut_tree`.
    leaf_labels_ : ndarray of shape (n_samples,)
        Each row's leaf in ``linkage_``.
    n_clusters_ : int
        The number of clusters, as given or chosen.
    preprocessing_ : {"tfidf", "proportions", "standardize"} or None
        The scaling of the encoder's input, or a list with one for each view.
    graph_trust_ : float
        How far the fit relied on the given graph, from 0 to 1.
    teleport_ : float
        The restart probability of the diffusion that has most weight in the vote.
    modularity_ : float or None
        The modularity of ``labels_`` on the given graph, as a mean over the kinds of edge.
    relation_weights_ : ndarray of shape (n_relations,)
        The share of each kind of edge in the graph. A random kind gets zero.
    relation_names_ : list
        Their names, or their positions in a list.
    view_weights_ : ndarray of shape (n_views,)
        The share of each view in the features.
    view_names_ : list
        The name of each view, or its position if it has none. A column of text, lists or vectors is
        a view with the column's name.
    n_clusters_scores_ : dict
        The score of each number of clusters that was tried. It is empty if the number was given.
    cluster_names_ : ndarray of shape (n_clusters,)
        Each cluster's class in ``known_labels``, or else its number.
    n_iter_ : int
        The epochs run, pre-training aside.
    loss_curve_ : ndarray of shape (n_iter,)
        The objective at each epoch.
    loss_terms_ : dict of ndarray
        Each weighted term of the objective at each epoch.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had string column names.

    References
    ----------
    Y. Liu et al., "Improved Dual Correlation Reduction Network".

    Examples
    --------
    >>> from skdcr import IDCRNClustering
    >>> from skdcr.datasets import make_attributed_graph
    >>> from skdcr.metrics import clustering_accuracy
    >>> X, A, y = make_attributed_graph(500, n_clusters=4, random_state=0)
    >>> labels = IDCRNClustering(n_clusters=4, random_state=0).fit_predict(X, adjacency=A)
    >>> clustering_accuracy(y, labels) > 0.9
    True
    """

    affinity_weight: float | str = "auto"
    redundancy_weight: float = 0.2
    propagation_weight: float = 10.0
    edge_weight: float = 0.5
    confidence: float = 0.9

    _method = "idcrn"
    _published: ClassVar[dict[str, Any]] = GraphClustering._published | {
        "affinity_weight": 1.0,
        "redundancy_weight": 1.0,
        "propagation_weight": 1000.0,
        "edge_weight": 0.0,
        "confidence": 0.6,
    }


@dataclass(repr=False, eq=False, kw_only=True)
class DCRNClustering(GraphClustering):
    """Cluster a graph's nodes with the Dual Correlation Reduction Network.

    IDCRN's predecessor: the cross-view sample correlation aims at the identity instead of a
    target refined by clusters. Parameters and attributes are those of :class:`IDCRNClustering`,
    without ``edge_weight`` and ``confidence``, and with an ``affinity_weight`` of 1.

    Examples
    --------
    >>> from skdcr import DCRNClustering
    >>> DCRNClustering.paper(4).encoder
    'dfcn'
    """

    affinity_weight: float = 1.0
    redundancy_weight: float = 0.2
    propagation_weight: float = 10.0

    _method = "dcrn"
    _published: ClassVar[dict[str, Any]] = GraphClustering._published | {
        "redundancy_weight": 1.0,
        "propagation_weight": 1000.0,
    }


@dataclass(repr=False, eq=False, kw_only=True)
class DFCNClustering(GraphClustering):
    """Cluster a graph's nodes with the Deep Fusion Clustering Network.

    IDCRN's baseline: reconstruction and KL alignment on one view. Parameters and attributes are
    those of :class:`IDCRNClustering`, without ``confidence`` and the other terms' weights.

    Examples
    --------
    >>> from skdcr import DFCNClustering
    >>> DFCNClustering.paper(4).max_iter
    200
    """

    _method = "dfcn"
    _published: ClassVar[dict[str, Any]] = GraphClustering._published | {
        "noise": 0.0,
        "max_iter": 200,
    }
