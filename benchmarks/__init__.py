"""Accuracy, speed and scale, beside the peers. Run ``python -m benchmarks --help``."""
