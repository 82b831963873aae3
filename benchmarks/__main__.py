"""The benchmark command."""

import argparse
import importlib
import warnings
from pathlib import Path

SUITES = {
    "accuracy": ["accuracy", "altered", "cases"],
    "comparison": ["graphs", "views"],
    "ablations": ["training", "terms", "departures", "constants", "sweeps"],
    "published": ["paper", "paper_departures", "paper_views", "paper_terms", "row_order"],
    "robustness": ["messy", "tables", "cluster_count", "new_rows", "search"],
    "assessment": ["clusterless", "assessment", "known_labels"],
    "jobs": ["tissue", "text", "jobs_speed"],
    "relations": ["relations"],
    "exploration": ["steering", "hierarchy", "refit", "exploration_speed"],
    "speed": ["latency", "caching", "large", "scaling", "stages"],
    "neighbors": ["neighbors"],
    "side_by_side": ["side_by_side", "many_clusters"],
    "cluster": ["cluster"],
    "cuda": ["cuda"],
}


def main():
    modules = {suite: module for module, suites in SUITES.items() for suite in suites}
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suites", nargs="+", choices=list(modules))
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="holds graph/, views/ and files/"
    )
    parser.add_argument("--sets", nargs="+", help="data sets to run, instead of the suite's own")
    parser.add_argument("--methods", nargs="+", help="methods to compare, for graphs and views")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--save", action="store_true", help="replace the results in benchmarks/results"
    )
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    if options.save and options.sets:
        parser.error("--save replaces the results of all sets, so it does not take --sets")
    warnings.simplefilter("ignore")
    for suite in options.suites:
        getattr(importlib.import_module(f"benchmarks.{modules[suite]}"), f"run_{suite}")(options)


if __name__ == "__main__":
    main()
