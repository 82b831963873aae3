"""Contrastive consensus graph learning."""
