"""Bringing a saved model's attributes to today's format, one format at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

FORMAT_VERSION = 5

Attributes = dict[str, Any]


def migrate_attributes(attributes: Attributes) -> Attributes:
    """The attributes of a pickled, fitted estimator, whose ``_state`` holds plain values."""
    version = attributes["_state"]["format_version"]
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version} by a later skdcr. Upgrade skdcr."
        )
    for step in (_from_format_1, _from_format_2, _from_format_3, _from_format_4)[version - 1 :]:
        attributes = step(attributes)
    return attributes


def _from_format_1(attributes: Attributes) -> Attributes:
    def migrate_reducer(fields: Attributes) -> Attributes:
        width = fields["axes"].shape[1]
        return fields | {"intervals": None, "rounding_noise": np.zeros((width, width), np.float32)}

    state = dict(attributes["_state"])
    if "reducers" in state:
        state["reducers"] = [migrate_reducer(fields) for fields in state["reducers"]]
    if "reducer" in state:
        # Format 1 did not keep the graph, so its nodes get no signatures.
        state |= {
            "reducer": migrate_reducer(state["reducer"]),
            "signatures": None,
            "tempers_weights": False,
        }
        attributes = attributes | {"teleport_": state["teleport"]}
    return attributes | {"_state": state}


def _from_format_2(attributes: Attributes) -> Attributes:
    old = attributes["_state"]
    layout = old.get("layout") or {
        "widths": [attributes["n_features_in_"]],
        "groups": None,
        "names": None,
    }
    unknown = dict.fromkeys(["ids", "batch_names", "batches"])
    state = {
        "schema": layout | unknown | {"encodings": [None] * len(layout["widths"])},
        "features": None,
        "rows": old.get("atlas"),
        "n_neighbors": old["n_neighbors"],
        "fingerprint": old.get("fingerprint"),
        "cluster_strength": 1.0,
        "has_known_labels": False,
    }
    added: Attributes = {
        "n_clusters_scores_": {},
        "cluster_names_": np.arange(attributes["n_clusters_"]),
    }
    if "reducers" in old:
        state["features"] = {
            "reducers": old["reducers"],
            "used_views": old["used_views"],
            "view_maps": old["metrics"],
        }
    if "reducer" in old:
        has_graph = attributes["modularity_"] is not None
        state["features"] = {"reducers": [old["reducer"]], "used_views": np.zeros(1, int)}
        state["edges"] = {
            "names": [0],
            "units": [old["edge_unit"]],
            "weights": np.ones(1),
            "tempered": old["tempers_weights"],
        }
        kept = ("source", "teleport", "graph_share", "unit_rows", "signatures", "held_out")
        state |= {name: old[name] for name in kept}
        added |= {
            "view_weights_": np.ones(1),
            "relation_weights_": np.ones(int(has_graph)),
            "relation_names_": [0] * has_graph,
        }
    return attributes | added | {"_state": state}


def _from_format_3(attributes: Attributes) -> Attributes:
    state = attributes["_state"]
    names = attributes.get("feature_names_in_")
    schema = state["schema"] | {
        "encodings": [
            encoding and encoding | {"blanks_are_missing": False}
            for encoding in state["schema"]["encodings"]
        ],
        "table_names": None if names is None else list(names),
    }
    edges = {"names": [0], "units": [1.0], "weights": np.ones(1)}
    defaults = {"edges": edges, "signatures": None, "held_out": None, "has_features": True}
    replaced = ("source", "teleport", "graph_share", "unit_rows")
    kept = {name: value for name, value in state.items() if name not in replaced}
    encoder = state["rows"] and _convert_to_encoder(state, attributes["embedding_"])
    state = defaults | kept | {"schema": schema, "encoder": encoder}
    return attributes | {"_state": state, "candidates_": []}


def _convert_to_encoder(state: Attributes, embedding: np.ndarray) -> Attributes:
    """Format 3 averaged the fitted embeddings, which is an encoder with those as its context."""
    rows, identity = state["rows"], np.eye(embedding.shape[1])
    source = state.get("source", np.zeros((rows["features"].shape[1] + 1, len(identity))))
    onward, graph_share = 1 - state.get("teleport", 0.0), state.get("graph_share", 0.0)
    return {
        "context": rows["means"][rows["places"]],
        "node_context": embedding if "source" in state else None,
        "feature_weight": source[:-1],
        "neighbor_weight": onward * (1 - graph_share) * identity,
        "edge_weight": onward * graph_share * identity if graph_share else None,
        "bias": source[-1],
        "feedback": identity,
        "unit_rows": state.get("unit_rows", True),
    }


def _from_format_4(attributes: Attributes) -> Attributes:
    if attributes["n_neighbors"] == "auto":
        attributes = attributes | {"n_neighbors": 10}
    assignment = {"centers": attributes["cluster_centers_"]}
    state = attributes["_state"] | {"assignment": assignment}
    if state["rows"] is not None:
        state["rows"] = {"key_indices" if k == "places" else k: v for k, v in state["rows"].items()}
    return attributes | {
        "_state": state,
        "view_names_": list(range(len(state["schema"]["widths"]))),
    }
