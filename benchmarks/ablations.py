"""What each loss term, each departure from the papers and each parameter does."""

from unittest.mock import patch

import numpy as np
from scipy.stats import sem

from skdcr._pipeline.settings import TUNING

from .common import compute_mean_score, print_heading, print_row, select_sets
from .sets import GRAPHS, VIEWS

_NO_CORRELATION = {"affinity_weight": 0, "redundancy_weight": 0, "edge_weight": 0}
IDCRN_TERMS = {
    "B (reconstruction and KL)": _NO_CORRELATION | {"propagation_weight": 0},
    "B-P": _NO_CORRELATION,
    "B-R": {"affinity_weight": 0, "edge_weight": 0, "propagation_weight": 0},
    "B-A": {"redundancy_weight": 0, "propagation_weight": 0},
    "B-I (B-R-A)": {"propagation_weight": 0},
    "B-P-I (all terms)": {},
}
CCGL_TERMS = {
    "autoencoder": {"consensus_weight": 0, "contrastive_weight": 0},
    "with consensus": {"contrastive_weight": 0},
    "with contrast (all terms)": {},
}


_DIFFERENCE_COLUMNS = "mean difference", "standard error", "largest loss"


def _summarize_difference(difference, names):
    worst = difference.argmin()
    return difference.mean(), sem(difference), f"{names[worst]} {difference[worst]:.1f}"


def _print_variants(options, title, names, variants):
    """Print each variant's accuracy, and its paired difference from the first variant."""
    if not (names := select_sets(options, names)):
        return
    print_heading(f"{title}: accuracy", "variant", "mean", *_DIFFERENCE_COLUMNS)
    reference = None
    for label, parameters in variants.items():
        scores = np.array([compute_mean_score(options, name, **parameters) for name in names])
        reference = scores if reference is None else reference
        print_row(label, scores.mean(), *_summarize_difference(scores - reference, names))


def _vary_each_value(**values):
    return {"default": {}} | {
        f"{name}={v}": {name: v} for name, choices in values.items() for v in choices
    }


def run_terms(options):
    _print_variants(options, "IDCRN's terms", GRAPHS, IDCRN_TERMS)
    _print_variants(options, "CCGL's terms", VIEWS, CCGL_TERMS)


def run_training(options):
    """What training adds. A rate of nearly zero freezes the weights and changes nothing else."""
    variants = {"default": {}, "frozen": {"learning_rate": 1e-12}}
    _print_variants(options, "IDCRN's training", GRAPHS, variants)
    _print_variants(options, "CCGL's training", VIEWS, variants)


def run_departures(options):
    shared = {"preprocessing": [None], "assign_labels": ["kmeans"]}
    idcrn = _vary_each_value(**shared, feature_mix=[0], eigenvectors=[False], edge_weight=[0])
    _print_variants(options, "IDCRN, with one departure undone", GRAPHS, idcrn)
    ccgl = _vary_each_value(
        **shared, bandwidth=[1.0], joint_weight=[0], damping=[0], metric_learning=[False]
    )
    _print_variants(options, "CCGL, with one departure undone", VIEWS, ccgl)


# For each field of Tuning, a value that switches it off or clearly changes it.
SHARED_CONSTANTS = {
    "column_bound": np.inf,
    "volume_exponent": 1.0,
    "gain_exponent": 0.0,
    "gain_offset": 3.0,
    "stability_exponent": 0.0,
    "context_length": 0.1,
    "ridge": 10.0,
}
GRAPH_CONSTANTS = {
    "short_teleport": 0.5,
    "feature_mix": 0.0,
    "long_teleport": 0.16,
    "hub_exponent": 0.0,
    "max_heterophily": 1.0,
    "clear_evidence": 0.0,
    "edge_exponent": 0.0,
    "graph_sharpness": 1.0,
    "isolation_exponent": 0.0,
}


def run_constants(options):
    for title, names, changes in (
        ("Graphs", GRAPHS, GRAPH_CONSTANTS | SHARED_CONSTANTS),
        ("Views", VIEWS, SHARED_CONSTANTS),
    ):
        if not (names := select_sets(options, names)):
            continue
        print_heading(f"{title}: change in accuracy", "constant", "value", *_DIFFERENCE_COLUMNS)
        default = np.array([compute_mean_score(options, name) for name in names])
        for field, value in changes.items():
            with patch.dict(vars(TUNING), {field: value}):
                scores = [compute_mean_score(options, name) for name in names]
            print_row(field, str(value), *_summarize_difference(scores - default, names))


def run_sweeps(options):
    idcrn = _vary_each_value(teleport=[0.05, 0.2, 0.5], n_neighbors=[5, 30], max_iter=[10, 150])
    _print_variants(options, "IDCRN's parameters", GRAPHS, idcrn)
    ccgl = _vary_each_value(
        n_neighbors=[5, 20], consensus_weight=[0.1, 10], contrastive_weight=[0.1, 10]
    )
    _print_variants(options, "CCGL's parameters", VIEWS, ccgl)
