"""The papers' own networks and protocols."""

import numpy as np

from skdcr import CCGLMultiViewClustering, DCRNClustering, DFCNClustering, IDCRNClustering
from skdcr.metrics import clustering_report

from .ablations import CCGL_TERMS, IDCRN_TERMS
from .common import measure_call, print_heading, print_row
from .sets import load_set

# The values that the paper varies by data set.
PER_SET = {
    "dblp": {"n_components": 50},
    "acm": {"teleport": 0.3, "learning_rate": 5e-5},
    "cite": {"learning_rate": 1e-5},
    "amap": {"learning_rate": 1e-3},
}
LITERAL = {"preprocessing": None, "init": "random", "normalize": False, "diffusion_share": 0.5}
MULTIVIEW_SETS = ["hw", "aloi"]


def _fit_paper_model(options, kind, name, seed, shuffled=True, **parameters):
    X, edges, y = load_set(options, name, seed if shuffled else None)
    parameters = PER_SET.get(name, {}) | parameters
    model = kind.paper(y.max() + 1, random_state=seed, device=options.device, **parameters)
    _, seconds, peak = measure_call(model.fit, X, **edges)
    return clustering_report(y, model.labels_), seconds, peak


def _compute_mean_accuracy(options, kind, name, **parameters):
    return 100 * np.mean(
        [
            _fit_paper_model(options, kind, name, s, **parameters)[0]["accuracy"]
            for s in range(options.seeds)
        ]
    )


def run_paper(options):
    print_heading(
        "The published configurations",
        "data",
        "method",
        "accuracy",
        "NMI",
        "s.d.",
        "seconds",
        "peak GB",
    )
    for name in options.sets or PER_SET:
        for kind in (IDCRNClustering, DCRNClustering, DFCNClustering):
            if not options.methods or kind._method in options.methods:
                runs = [
                    _fit_paper_model(options, kind, name, seed) for seed in range(options.seeds)
                ]
                runs = np.array([(100 * r["accuracy"], 100 * r["nmi"], *rest) for r, *rest in runs])
                means = runs.mean(0)
                print_row(name, kind.__name__, *means[:2], runs[:, 0].std(), *means[2:])


def run_paper_departures(options):
    """After 100 epochs: each departure undone alone, all undone, and the steps towards DCRN."""
    names = options.sets or ["dblp", "acm"]
    print_heading("IDCRNClustering.paper: accuracy", "variant", *names)

    def report_accuracy(label, kind=IDCRNClustering, **changes):
        print_row(
            label,
            *(_compute_mean_accuracy(options, kind, n, max_iter=100, **changes) for n in names),
        )

    report_accuracy("as it is")
    for name, value in LITERAL.items():
        report_accuracy(f"{name}={value!r}", **{name: value})
    report_accuracy("the literal recipe", **LITERAL)
    report_accuracy("DCRN", DCRNClustering)
    # Without the affinity term, the two methods differ only in their first view.
    report_accuracy("no affinity term", affinity_weight=0)
    report_accuracy("DCRN, no affinity term", DCRNClustering, affinity_weight=0)


def run_paper_terms(options):
    for kind, names, variants in (
        (IDCRNClustering, PER_SET, IDCRN_TERMS),
        (CCGLMultiViewClustering, MULTIVIEW_SETS, CCGL_TERMS),
    ):
        names = [name for name in names if not options.sets or name in options.sets]
        if not names:
            continue
        print_heading(f"{kind.__name__}.paper: accuracy", "variant", *names)
        for label, parameters in variants.items():
            print_row(
                label,
                *(_compute_mean_accuracy(options, kind, name, **parameters) for name in names),
            )


def run_paper_views(options):
    print_heading("CCGL.paper: accuracy", "data", "the consensus graph", "the mean input graph")
    for name in options.sets or ["msrc", "bbcsport", *MULTIVIEW_SETS]:
        variants = [{}, {"max_iter": 0}]
        print_row(
            name,
            *(
                _compute_mean_accuracy(options, CCGLMultiViewClustering, name, **v)
                for v in variants
            ),
        )


def run_row_order(options):
    print_heading(
        "CCGL's dense network: accuracy",
        "data",
        "given order, sorted",
        "given order, shuffled",
        "learned order",
    )
    for name in options.sets or MULTIVIEW_SETS:
        variants = [{"ordering": "given", "shuffled": False}, {"ordering": "given"}, {}]
        print_row(
            name,
            *(
                _compute_mean_accuracy(options, CCGLMultiViewClustering, name, **v)
                for v in variants
            ),
        )
