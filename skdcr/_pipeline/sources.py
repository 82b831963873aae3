"""The first stage: reduced features, neighbour graphs and the given graph."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from .._backend import budgets
from .._backend.random import Random
from .._backend.sparse import Sparse
from .._backend.tables import InputTable
from .._graphs.diffusion import diffuse_columns, diffuse_directions
from .._neighbors.index import symmetrize_graph
from .._partition.cluster_count import choose_count, get_provisional_count
from .._partition.embeddings import (
    LazyEmbedding,
    RowReader,
    compute_spectral_embeddings,
    smooth_embedding,
    soft_normalize_rows,
    standardize_rows,
)
from .._partition.evidence import Evidence
from .._partition.guidance import Known
from .._validation.annotations import KnownLabels
from .._validation.pairs import Answers
from .._validation.weights import canonicalize_relations, compute_fingerprint
from .features import (
    Features,
    Neighbors,
    choose_table_count,
    fill_missing_views,
    join_node_features,
    join_table_features,
    link_node_features,
)
from .given_graph import GivenGraph, are_neighbors_alike, has_own_communities, mix_walks
from .relations import EdgeModel, blend_relations, weigh_relations
from .settings import TUNING, Settings
from .view_weights import weigh_views
from .views import ReducedViews, embed_precomputed_views, reduce_views

# A long walk takes many steps, so it carries only this many leading components.
_LEADING_COMPONENTS = 48


@dataclass(frozen=True, kw_only=True)
class Sources:
    """What the candidates are made of. Each shared embedding is computed once, on first use."""

    settings: Settings
    n_clusters: int
    count_scores: dict[int, float]  # of each number of clusters that was tried
    known: Known | None
    answers: Answers | None  # in the working order
    view_names: list[Any]
    all_views: ReducedViews
    relations: list[sp.csr_array]  # before blending
    views: ReducedViews  # those with a weight
    features: Features
    neighbors: Neighbors
    graph: GivenGraph | None  # None if there is none, or if ``graph_trust`` is zero
    is_homophilic: bool  # whether linked nodes are taken to be alike
    features_suffice: bool  # see _test_homophily
    edges: EdgeModel
    fingerprint: str | None  # of the features and the given graph
    random: Random

    @cached_property
    def has_features(self) -> bool:
        return _has_features(self.views)

    @property
    def is_spherical(self) -> bool:
        """Whether only a row's direction counts, as for text."""
        return self.features.map is not None and self.features.map.spherical

    @property
    def is_large(self) -> bool:
        return len(self.features.values) > budgets.NARROWED_ROWS

    @property
    def neighbor_count(self) -> int:
        """How many neighbours the encoder averages. More would reach beyond a small cluster."""
        row_count = len(self.features.values)
        return min(self.settings.n_neighbors, max(1, row_count // (2 * self.n_clusters)))

    @cached_property
    def evidence(self) -> Evidence:
        """The score, on the given graph if there is one. Its rows are those that vote."""
        features, neighbors = self.features, self.neighbors
        similar = neighbors.graph
        if neighbors.stack is not None and features.tables:
            # Damping has weakened the very links that a poor partition would cut.
            similar = symmetrize_graph(neighbors.links.weights)
        answered = self.answers and torch.tensor(self.answers.pairs, device=self.random.device)
        return Evidence(
            features.tables,
            self.graph.edges if self.graph else similar,
            self.n_clusters,
            self.random.spawn("evidence"),
            given=self.graph is not None,
            table_weights=features.table_weights,
            row_weights=self.views.row_weights,
            neighbor_graph=similar if self.graph else None,
            extra_rows=[
                part for part in (self.known and self.known.rows, answered) if part is not None
            ],
        )

    def release_embeddings(self) -> None:
        """Free the cached tensors that have a row for each node. Each is recomputed on demand."""
        for name in vars(self).keys() - {field.name for field in fields(self)} - {"evidence"}:
            del vars(self)[name]

    def embed_leading(
        self, values: Tensor | RowReader, name: str, spherical: bool = False
    ) -> LazyEmbedding:
        """The leading components of a table with a row for each node, as unit rows."""
        read_rows = values.__getitem__ if isinstance(values, Tensor) else values
        row_count, random = len(self.features.values), self.random.spawn(name)
        return LazyEmbedding.from_reader(read_rows, row_count, self.n_clusters, random, spherical)

    @cached_property
    def components(self) -> LazyEmbedding:
        spherical = self.is_spherical and self.is_homophilic
        return self.embed_leading(self.features.values, "components", spherical)

    @cached_property
    def smoothed_components(self) -> Tensor:
        return smooth_embedding(self.components[:], self.neighbors.graph, 2)

    @cached_property
    def diffused_components(self) -> LazyEmbedding:
        return self.embed_leading(self.short_diffusion, "diffusion", self.is_spherical)

    @cached_property
    def neighbor_eigenvectors(self) -> list[Tensor]:
        graph, random = self.neighbors.graph, self.random.spawn("neighbor eigenvectors")
        return compute_spectral_embeddings(
            graph, self.n_clusters, random, guess=self.smoothed_components
        )

    def compute_graph_share(self, feature_mix: float) -> float:
        """The probability that a step of a diffusion follows the given graph."""
        trust, mix = self.settings.graph_trust, self.settings.feature_mix
        return (1.0 if trust is None else trust) * (1 - (feature_mix if mix is None else mix))

    @property
    def short_teleport(self) -> float:
        return self.settings.teleport or TUNING.short_teleport

    @cached_property
    def short_diffusion(self) -> Tensor:
        """All the features after personalised PageRank, standardised."""
        values, similar = self.features.values, self.neighbors.graph
        if self.graph is None or not self.is_homophilic:
            walk = mix_walks(similar, None, 1.0)
        else:
            share = self.compute_graph_share(TUNING.feature_mix)
            walk = mix_walks(self.graph.edges, similar, share)
            # A few long rows would otherwise dominate their whole neighbourhoods.
            values = values if self.is_spherical else soft_normalize_rows(values)
        return standardize_rows(
            diffuse_columns(walk, values, self.short_teleport), self.is_spherical
        )

    def select_leading(self, values: Tensor) -> Tensor:
        return values[:, : max(_LEADING_COMPONENTS, 2 * self.n_clusters)].contiguous()

    @property
    def long_teleport(self) -> float:
        return self.settings.teleport or TUNING.long_teleport

    @cached_property
    def long_diffusion(self) -> Tensor:
        """The directions of the leading components after many steps along the edges."""
        assert self.graph is not None
        share, values = self.compute_graph_share(0.0), self.select_leading(self.features.values)
        walk = (
            self.graph.walk
            if share == 1
            else mix_walks(self.graph.edges, self.neighbors.graph, share)
        )
        return standardize_rows(
            diffuse_directions(walk, values, self.long_teleport), spherical=True
        )


class FitInput(NamedTuple):
    tables: list[InputTable]
    relations: dict[Any, sp.csr_array]
    known: KnownLabels | None
    answers: Answers | None
    row_weights: np.ndarray | None
    view_names: list[Any]


def build_sources(
    data: FitInput, settings: Settings, random: Random, n_jobs: int | None
) -> Sources:
    tables, named_relations, labels, answers, row_weights, view_names = data
    row_count = tables[0].values.shape[0]
    k = get_provisional_count(settings.cluster_counts, row_count)
    relations, units = canonicalize_relations(list(named_relations.values()))
    relation_weights = np.array([float(graph.nnz > 0) for graph in relations])
    relation_weights /= max(relation_weights.sum(), 1)
    blended = blend_relations(relations, relation_weights) if relation_weights.any() else None
    edges = blended and Sparse.from_scipy(blended.graph, random.device, share=True)

    if settings.precomputed:
        views = embed_precomputed_views(
            [table.values for table in tables], settings.n_clusters or 16, random
        )
    else:
        width = settings.n_components
        if edges is None or settings.graph_trust == 0:
            width = budgets.choose_reduced_width(row_count, width, k)
        views = reduce_views(tables, settings, k, width, random, n_jobs)
    row_hashes = views.row_hashes.cpu().numpy()
    is_trusted = edges is not None and (settings.graph_trust != 0 or not _has_features(views))
    if not is_trusted and not settings.precomputed:
        views = (views.fill_missing(edges) if edges else views).sort_rows()
    known = labels and Known.from_labels(labels, random.device)
    if known is not None and views.rows is not None:
        known = known._replace(rows=views.rows.argsort()[known.rows])
    if answers is not None and views.rows is not None:
        answers = answers._replace(pairs=views.rows.argsort().cpu().numpy()[answers.pairs])
    if row_weights is not None:
        in_order = torch.tensor(row_weights, device=random.device)
        views = replace(views, row_weights=in_order if views.rows is None else in_order[views.rows])
    weights = weigh_views(views.tables, edges if is_trusted else None, known, settings, k, random)
    all_views, views, weights = views, views.select(weights), weights[weights > 0]

    graph, is_homophilic, features_suffice = None, False, False
    if edges is not None and is_trusted:
        features = join_node_features(
            views, weights, edges, k, settings.n_components, random.spawn("features")
        )
        if np.count_nonzero(relation_weights) > 1:
            own = random.spawn("relations")
            relation_weights = weigh_relations(relations, edges, features.tables[0], k, own)
            blended = blend_relations(relations, relation_weights)
            edges = Sparse.from_scipy(blended.graph, random.device, share=True)
        graph = GivenGraph(edges, k, random)
        is_homophilic, features_suffice = _test_homophily(graph, features, views, settings)

    count_scores: dict[int, float] = {}
    if is_homophilic:
        is_large = row_count > budgets.NARROWED_ROWS
        neighbors = link_node_features(features, settings, k, is_large, random.spawn("neighbors"))
    else:
        own = random.spawn("tables")
        views = views.fill_missing(graph.edges) if graph else views
        views = fill_missing_views(views, weights, settings, k, own)
        if settings.n_clusters is None:
            k, count_scores = choose_table_count(views, weights, settings, k, own)
        learns_weights = settings.view_weights is None and known is None and len(weights) > 1
        features, neighbors = join_table_features(
            views, weights, settings, k, learns_weights, own, n_jobs
        )
    sources = Sources(
        settings=settings,
        n_clusters=k,
        count_scores=count_scores,
        known=known,
        answers=answers,
        view_names=view_names,
        all_views=all_views,
        relations=relations,
        views=views,
        features=features,
        neighbors=neighbors,
        graph=graph,
        is_homophilic=is_homophilic,
        features_suffice=features_suffice,
        edges=EdgeModel.from_relations(list(named_relations), units, relation_weights, blended),
        fingerprint=blended and compute_fingerprint([blended.graph], row_hashes),
        random=random,
    )
    if settings.n_clusters is None and is_homophilic:
        k, count_scores = _choose_graph_count(sources)
    if graph is not None and graph.n_clusters != k:
        graph = replace(graph, n_clusters=k)
    return replace(sources, n_clusters=k, count_scores=count_scores, graph=graph)


def _has_features(views: ReducedViews) -> bool:
    return any(bool(table.features.any()) for table in views.tables)


def _test_homophily(
    graph: GivenGraph, features: Features, views: ReducedViews, settings: Settings
) -> tuple[bool, bool]:
    """Whether linked nodes are alike, and whether the features alone show that."""
    if not _has_features(views):
        return True, False
    k, random = graph.n_clusters, graph.random.spawn("homophily")
    evidence = Evidence(features.tables, graph.edges, k, random, given=True)
    is_explained = are_neighbors_alike(graph.edges, features.tables[0], evidence, k, random)
    is_homophilic = (
        is_explained
        or settings.graph_trust is not None
        or has_own_communities(graph, evidence, random)
    )
    return is_homophilic, is_explained and features.values.shape[1] >= min(2 * k, 48)


def _choose_graph_count(sources: Sources) -> tuple[int, dict[int, float]]:
    assert sources.graph is not None
    graph, random = sources.graph.edges, sources.random.spawn("counts")
    # The walk also follows the features, so its modularity reflects both sources.
    share = sources.compute_graph_share(TUNING.feature_mix) if sources.has_features else 1.0
    walk = mix_walks(graph, sources.neighbors.graph, share).merge_terms()
    evidence = Evidence(
        sources.features.tables,
        walk,
        sources.n_clusters,
        random,
        given=True,
        row_weights=sources.views.row_weights,
    )
    values = sources.short_diffusion if sources.has_features else sources.graph.communities
    counts, max_count = sources.settings.cluster_counts, sources.settings.get_max_count(len(values))
    return choose_count(values, graph, evidence, counts, max_count, random)
