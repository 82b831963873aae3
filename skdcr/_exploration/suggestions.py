"""Choosing the pairs of rows about which to ask the user."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils import check_scalar

from .._backend.memory import HOST
from .._inspection.pipelines import get_fitted_step
from .._neighbors.placement import as_tensor
from .._pipeline.answers import compute_link_probabilities, compute_posterior
from .._pipeline.ensemble import EnsembleState
from .._validation.pairs import Answers, get_distinct_ids, locate_answers

_PROPOSED_PAIRS, _SCENARIOS, _MAX_PAIRS = 3000, 32, 1000


def suggest_pairs(
    estimator: Any, n_pairs: int = 1, *, must_link: Any = None, cannot_link: Any = None
) -> list[tuple[Any, Any]]:
    """Return the pairs of rows whose answers would say most about which partition is meant.

    Ask whether the two rows of each pair belong together, and pass the answers to ``fit``. Asking
    for one pair at a time, with the answers so far, needs the fewest questions. It needs no refit
    in between.

    Parameters
    ----------
    estimator : fitted skdcr estimator, or a Pipeline that ends in one
        The model whose candidates are to be told apart.
    n_pairs : int, default=1
        The number of pairs, up to 1,000. There are fewer only if the data has too few rows.
    must_link, cannot_link : list of pairs or Graph, default=None
        All the answers so far, as in ``fit``, including those that ``fit`` was given. No pair is
        suggested again.

    Returns
    -------
    list of tuple
        Pairs of ids if the fitted data had ids, and otherwise of positions.

    Examples
    --------
    >>> from skdcr import IDCRNClustering, suggest_pairs
    >>> from skdcr.datasets import make_attributed_graph
    >>> X, A, y = make_attributed_graph(300, random_state=0)
    >>> model = IDCRNClustering(4, random_state=0).fit(X, adjacency=A)
    >>> answers = {"must_link": [], "cannot_link": []}
    >>> for _ in range(5):
    ...     [(a, b)] = suggest_pairs(model, 1, **answers)
    ...     answers["must_link" if y[a] == y[b] else "cannot_link"].append((a, b))
    >>> model = model.fit(X, adjacency=A, **answers)
    """
    check_scalar(n_pairs, "n_pairs", Integral, min_val=1, max_val=_MAX_PAIRS)
    model = get_fitted_step(estimator, "labels_")
    if not hasattr(model, "_state") or (ensemble := model._state.ensemble) is None:
        raise ValueError("suggest_pairs needs a model that this release of skdcr fitted. Refit it.")
    ids = get_distinct_ids(model._state.schema.ids)
    answers = locate_answers(must_link, cannot_link, ids, len(model.labels_))
    weights, use_counts = ensemble.priors, np.zeros(len(ensemble.rows))
    rng = np.random.default_rng(0)
    pairs = _propose_pairs(ensemble, max(_PROPOSED_PAIRS, 4 * n_pairs), rng)
    if answers is not None:
        weights = _weigh_members(model, ensemble, answers)
        use_counts += np.isin(ensemble.rows, answers.pairs)
        codes = np.array([len(model.labels_), 1])
        pairs = pairs[:, ~np.isin(codes @ ensemble.rows[pairs], codes @ answers.pairs)]
    # A row near a boundary may not be in the class of its cluster, so its answers say less.
    distances = model._state.assignment.compute_distances(model.embedding_[ensemble.rows])
    nearest = np.sort(np.pad(distances, ((0, 0), (0, 1)), constant_values=np.inf), axis=1)[:, :2]
    margins = 1 - np.sqrt(nearest[:, 0] / nearest[:, 1])
    chosen = _select_pairs(ensemble, pairs, weights, margins**2, use_counts, int(n_pairs), rng)
    rows = ensemble.rows[chosen]
    return list(zip(*(rows if ids is None else ids.values[rows]).tolist(), strict=True))


def _weigh_members(model: Any, ensemble: EnsembleState, answers: Answers) -> np.ndarray:
    """The posterior. A row outside the sample is represented by the nearest one in it."""
    rows, inverse = np.unique(answers.pairs, return_inverse=True)
    columns = ensemble.rows.searchsorted(rows).clip(max=len(ensemble.rows) - 1)
    if (is_absent := ensemble.rows[columns] != rows).any():
        embeddings = [stored.attributes["embedding_"] for stored in model._list_models()]
        queries, sample = (
            np.hstack([embedding[part] for embedding in embeddings])
            for part in (rows[is_absent], ensemble.rows)
        )
        columns[is_absent] = pairwise_distances_argmin(queries, sample)
    arrays = ensemble.priors, ensemble.labels, columns[inverse], answers.is_linked
    priors, labels, pairs, is_linked = (as_tensor(array, HOST) for array in arrays)
    return compute_posterior(priors, labels, pairs, is_linked, ensemble.n_clusters).numpy()


def _propose_pairs(ensemble: EnsembleState, count: int, rng: np.random.Generator) -> np.ndarray:
    """Distinct pairs of columns, each drawn from one cluster of some member."""
    labels = ensemble.labels
    if labels.shape[1] <= 80:
        return np.array(np.triu_indices(labels.shape[1], 1))
    shuffles = rng.permuted(np.broadcast_to(np.arange(labels.shape[1]), labels.shape), axis=1)
    orders = np.take_along_axis(labels, shuffles, 1).argsort(1, kind="stable")
    orders = np.take_along_axis(shuffles, orders, 1)
    members, starts = (
        rng.integers(len(labels), size=count),
        rng.integers(len(labels.T) - 1, size=count),
    )
    pairs = np.sort([orders[members, starts], orders[members, starts + 1]], axis=0)
    return np.array(np.divmod(np.unique(pairs[0] * len(labels.T) + pairs[1]), len(labels.T)))


def _select_pairs(
    ensemble: EnsembleState,
    pairs: np.ndarray,
    weights: np.ndarray,
    reliabilities: np.ndarray,
    use_counts: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Greedily maximise the mutual information between the answers and the member that is meant.

    Later pairs of a batch are scored over sampled answers to the earlier ones.
    """
    apart, together = compute_link_probabilities(ensemble.n_clusters)
    is_joined = ensemble.labels[:, pairs[0]] == ensemble.labels[:, pairs[1]]
    yes = np.where(is_joined, together, apart).astype(np.float32)
    noise = np.where(is_joined, _compute_entropy(together), _compute_entropy(apart))
    posteriors, chosen = weights[None].astype(np.float32), list[int]()
    truths = rng.choice(len(weights), _SCENARIOS, p=weights / weights.sum())
    for _ in range(min(count, pairs.shape[1])):
        information = _compute_entropy(posteriors @ yes).mean(0) - posteriors.mean(0) @ noise
        # One atypical row would spoil every answer about it, so used rows are a last resort.
        scores = (information + 1e-4) * reliabilities[pairs].prod(0) - use_counts[pairs].sum(0)
        scores[chosen] = -np.inf
        chosen.append(best := int(scores.argmax()))
        use_counts[pairs[:, best]] += 1
        is_yes = rng.random((_SCENARIOS, 1)) < yes[truths, best, None]
        posteriors = posteriors * np.where(is_yes, yes[:, best], 1 - yes[:, best]) + 1e-20
        posteriors /= posteriors.sum(1, keepdims=True)
    return pairs[:, chosen]


def _compute_entropy(probability: Any) -> np.ndarray:
    return -probability * np.log(probability) - (1 - probability) * np.log(1 - probability)
