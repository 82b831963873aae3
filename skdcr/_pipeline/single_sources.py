"""Each view and each relation on its own: what it supports, and a fit that follows only it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._backend.sparse import Sparse
from .._partition.evidence import MIN_COMPONENTS, Evidence, ScoredTable
from .._validation.weights import compute_fingerprint
from .features import join_node_features, join_table_features, link_node_features
from .given_graph import GivenGraph
from .sources import Sources

# Each relation costs an eigendecomposition, so only the largest are examined alone.
_MAX_RELATIONS = 4
# A source that explains fewer nats for each row supports no partition.
_MIN_SUPPORT = 0.05


@dataclass(frozen=True, kw_only=True, eq=False)
class SingleSource:
    name: str
    values: Tensor | None  # leading components or eigenvectors of all rows; None if too costly
    evidence: Evidence  # on this source alone
    indices: Tensor  # of that evidence's rows among the rows that vote
    table: ScoredTable | None = None  # a view on the rows that vote
    view: int | None = None  # set if the fit gave this view no weight
    relation: tuple[int, GivenGraph] | None = None  # set if there are several

    @property
    def is_graph(self) -> bool:
        return self.table is None

    def measure_support(self, labels: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """What each partition explains of this source beyond chance, and its entropy, in nats."""
        evidence = self.evidence
        measures = evidence.measure_partitions(labels[:, self.indices], k)
        if self.is_graph:
            by_chance = k * (k - 1) / max(evidence.n_edges, 1)
            return evidence.edges_per_row * (measures.information - by_chance), measures.entropy
        by_chance = 2 * float(evidence.compute_chance_gains(k).sum())
        return evidence.compute_gain(measures) - by_chance, measures.entropy

    def replace_table(self, features: Tensor, sources: Sources) -> SingleSource:
        """This view with other values on the rows that vote."""
        assert self.table is not None
        table = self.table._replace(features=features)
        evidence = Evidence([table], None, sources.n_clusters, sources.random.spawn(self.name))
        return replace(self, table=table, evidence=evidence, indices=evidence.rows)


def list_single_sources(sources: Sources) -> list[SingleSource]:
    """All the views and relations that the user has not excluded."""
    rows, k, views = sources.evidence.rows, sources.n_clusters, sources.all_views
    width, found = max(MIN_COMPONENTS, 2 * k), []
    for view, table in enumerate(views.tables):
        is_used = view in sources.views.used
        if not table.features.any() or not (is_used or sources.settings.view_weights is None):
            continue
        values = table.features[:, :width]
        table = table._replace(features=values).take(rows)
        evidence = Evidence([table], None, k, sources.random.spawn(f"evidence {view}"))
        found.append(
            SingleSource(
                name=_name_view(sources.view_names[view], len(views.tables)),
                values=values,
                evidence=evidence,
                indices=evidence.rows,
                table=table,
                view=None if is_used else view,
            )
        )
    return found if sources.graph is None else found + _list_relations(sources, sources.graph)


def _name_view(name: Any, view_count: int) -> str:
    if isinstance(name, str):
        return name
    return "features" if view_count == 1 else f"view {name}"


def _list_relations(sources: Sources, blended: GivenGraph) -> list[SingleSource]:
    rows, k = sources.evidence.rows, sources.n_clusters
    settings = sources.settings
    can_decompose = (
        settings.eigenvectors and settings.assign_labels != "kmeans" and not sources.is_large
    )
    sizes = np.array([graph.nnz for graph in sources.relations])
    if np.count_nonzero(sizes) == 1:
        return [
            SingleSource(
                name="graph",
                values=blended.communities if can_decompose else None,
                evidence=sources.evidence,
                indices=torch.arange(len(rows), device=rows.device),
            )
        ]
    found = []
    for index in sorted(np.argsort(-sizes)[: min(_MAX_RELATIONS, np.count_nonzero(sizes))]):
        random = sources.random.spawn(f"relation {index}")
        edges = Sparse.from_scipy(sources.relations[index], random.device, share=True)
        graph = GivenGraph(edges, k, random)
        evidence = Evidence([], edges.extract_subgraph(rows), k, random, given=True)
        evidence.edges_per_row = edges.nnz / 2 / edges.n_columns
        found.append(
            SingleSource(
                name=f"relation {sources.edges.names[index]}",
                values=graph.communities if can_decompose else None,
                evidence=evidence,
                indices=evidence.rows,
                relation=(index, graph),
            )
        )
    return found


def name_supporting_sources(
    labels: Tensor, single_sources: list[SingleSource], k: int
) -> list[list[str]]:
    """For each partition, the sources of which it explains half as much as the best one does."""
    names: list[list[str]] = [[] for _ in labels]
    for source in single_sources:
        support = source.measure_support(labels, k)[0].tolist()
        for own, value in zip(names, support, strict=True):
            if value > max(_MIN_SUPPORT, max(support) / 2):
                own.append(source.name)
    return names


def switch_source(sources: Sources, source: SingleSource | None) -> Sources:
    """The sources from which an encoder can reproduce a partition of ``source`` on new rows."""
    if source is None or (source.view is None and source.relation is None):
        return sources
    if source.relation is not None:
        index, graph = source.relation
        weights = np.eye(len(sources.relations))[index]
        row_hashes = sources.views.row_hashes.cpu().numpy()
        switched = replace(
            sources,
            graph=graph,
            edges=replace(sources.edges, weights=weights, scales=None, blend_unit=1.0),
            fingerprint=compute_fingerprint([sources.relations[index]], row_hashes),
        )
    else:
        settings, k, random = sources.settings, sources.n_clusters, sources.random.spawn("switch")
        weight = sources.features.values.new_ones(1)
        mask = torch.tensor([view == source.view for view in range(len(sources.all_views.tables))])
        views = sources.all_views.select(mask)
        if sources.graph is None:
            features, neighbors = join_table_features(views, weight, settings, k, False, random, 1)
        else:
            edges, width = sources.graph.edges, settings.n_components
            features = join_node_features(views, weight, edges, k, width, random)
            neighbors = link_node_features(features, settings, k, sources.is_large, random)
        switched = replace(sources, views=views, features=features, neighbors=neighbors)
    # The labels refer to the rows of the original evidence.
    vars(switched)["evidence"] = sources.evidence
    return switched
