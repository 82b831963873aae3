"""Whether the consensus follows the given graph, and the warnings if it ignores a source."""

from __future__ import annotations

from collections.abc import Collection

from .._backend.random import Random
from .._partition.embeddings import compute_principal_embedding
from .._partition.evidence import Evidence, ScoredTable
from .._partition.search import search_partition
from .._warnings import warn_caller
from .candidates import Candidate
from .consensus import Consensus
from .given_graph import has_clear_communities, measure_edge_roles
from .model import Vote
from .settings import TUNING
from .sources import Sources


def is_graph_followed(
    candidates: Collection[Candidate], consensus: Consensus, sources: Sources
) -> bool:
    if sources.graph is None:
        return False
    if sources.settings.graph_trust is not None or not sources.has_features:
        return True
    pairs = zip(candidates, consensus.weights.tolist(), strict=True)
    graph_weight = sum(weight for candidate, weight in pairs if candidate.uses_graph)
    random = sources.random.spawn("edge roles")
    is_related = any(
        measure_edge_roles(consensus.labels, sources.evidence, sources.n_clusters, random)
    )
    return is_related and (sources.is_homophilic or graph_weight > 0.5)


def warn_about_unused_source(vote: Vote, has_alternatives: bool, is_paired_by_id: bool) -> None:
    """Warn if the graph went unused, or if it and the features hold unrelated clusters.

    Unrelated clusters are no fault if ids paired the rows, and ``alternatives_`` then reports them.
    """
    evidence, measures = vote.sources.evidence, vote.consensus.measures
    message = "The graph and the features each hold clear clusters, but they are unrelated. "
    if not vote.follows_graph and not has_clear_communities(measures, evidence).any():
        message = (
            "The graph was not used, because its edges do not join nodes with similar "
            "features. graph_trust=1 uses it anyway, and graph_trust=0 silences this."
        )
    elif (has_alternatives and is_paired_by_id) or (
        vote.follows_graph and not _has_ignored_features(vote)
    ):
        return
    elif vote.follows_graph:
        message += "The fit followed the graph; graph_trust=0 follows the features."
    else:
        message += "The fit followed the features; graph_trust=1 follows the graph."
    if has_alternatives:
        message += " alternatives_ lists the other partitions."
    if not is_paired_by_id:
        message += (
            " Misordered rows look like this: check that X and the adjacency list the nodes in "
            "the same order."
        )
    warn_caller(message)


def _has_ignored_features(vote: Vote) -> bool:
    """Whether the consensus is unrelated to features that have more clusters than noise has."""
    sources, k = vote.sources, vote.sources.n_clusters
    if not sources.has_features:
        return False
    evidence = sources.evidence
    gain = evidence.compute_gain(evidence.measure_partitions(vote.consensus.labels[None], k))
    if gain > 2 * evidence.compute_chance_gains(k).sum():
        return False
    table = sources.features.tables[0].take(evidence.rows[evidence.table_rows])
    of_noise = _measure_noise_gain(table, k, sources.random.spawn("noise"))
    return bool(
        evidence.compute_gain(vote.consensus.measures).max() - of_noise > TUNING.clear_evidence
    )


def _measure_noise_gain(table: ScoredTable, n_clusters: int, random: Random) -> float:
    """The gain of the best partition of Gaussian noise with the table's variances."""
    leading = table.features[:, : max(48, 2 * n_clusters)]
    noise = random.normal(*leading.shape) * leading.std(0, correction=0)
    rounding_noise = table.rounding_noise[: noise.shape[1], : noise.shape[1]]
    evidence = Evidence(
        [ScoredTable(noise, table.observed | True, rounding_noise)], None, n_clusters, random
    )
    points = compute_principal_embedding(noise.clone(), n_clusters, random)
    return float(search_partition(points, n_clusters, evidence, random).measures.gains)
