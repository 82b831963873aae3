"""Proposing partitions, and choosing among them."""
