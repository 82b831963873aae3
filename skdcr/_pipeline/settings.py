"""The parameters that the shared stages read, and their tuned values."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything that the stages before training depend on, and hence their cache key.

    None leaves a value to the fit. A family that lacks a parameter gets the default here.
    """

    n_clusters: int | None
    preprocessing: str | None
    n_components: int
    view_weights: tuple[float, ...] | None
    n_neighbors: int
    metric_learning: bool
    assign_labels: str
    cluster_counts: range  # from which the fit chooses if n_clusters is None
    min_cluster_size: int
    teleport: float | None = None
    feature_mix: float | None = None
    graph_trust: float | None = None
    eigenvectors: bool = True
    precomputed: bool = False
    bandwidth: float | None = None
    joint_weight: float = 0.2
    damping: float = 5.0

    def get_max_count(self, row_count: int) -> int:
        """The most clusters to choose. Without an explicit lower bound, each has five rows."""
        min_size = max(self.min_cluster_size, 5)
        return max(2, self.cluster_counts[0], row_count // min_size)


@dataclass(frozen=True)
class Tuning:
    """The tuned values of the shared stages. ``python -m benchmarks constants`` varies them."""

    # One column may earn a scaling at most this multiple of its partition's entropy.
    column_bound: float = 1.25
    # The part of a relation's weight that comes from the graph's own communities, so that a
    # relation can count that the features know nothing of.
    community_fraction: float = 0.25
    # The short diffusion suits informative features and patchy edges. The long one follows only the
    # edges, and suits noisy features and reliable edges.
    short_teleport: float = 0.16
    feature_mix: float = 0.25
    long_teleport: float = 0.08
    # A link to a hub says less about a node, so steps are weighted by this power of the degree.
    hub_exponent: float = -0.25
    # Clusters are merged by their edge weight over this power of the product of their volumes.
    volume_exponent: float = 0.75
    # Features are diffused only if edges between unlike clusters have under this fraction of the
    # strength of edges within clusters.
    max_heterophily: float = 0.1
    # Nats for each row from which a source's own clusters count as clear.
    clear_evidence: float = 0.25
    # A candidate's weight is a product of powers: of the features' gain plus an offset, of one plus
    # the given graph's information for each row, and of the agreement between its restarts.
    gain_exponent: float = 2.0
    gain_offset: float = 0.3
    edge_exponent: float = 3.5
    stability_exponent: float = 2.0
    # Beside a given graph the candidates differ more, and that product is raised to this power.
    graph_sharpness: float = 1.5
    # A partition is isolated if a finer one cuts over this many times as many edges.
    isolation_ratio: float = 5.0
    isolation_exponent: float = 3.0
    # The length of a row's context beside its cluster's code, in the encoder's target.
    context_length: float = 0.25
    # The penalty of the encoder's initial regression, in units of one row's squared length.
    ridge: float = 1.0
    # The probability that the partition which the user has in mind determines a pair's answer. The
    # other pairs are together by chance.
    pair_reliability: float = 0.6
    # The prior probability, spread evenly over all partitions, that the vote's weights are wrong.
    uniform_prior: float = 0.2
    # An alternative needs this fraction of the vote, and an NMI below this with the earlier ones.
    min_alternative_fraction: float = 0.1
    max_alternative_agreement: float = 0.9


TUNING = Tuning()
