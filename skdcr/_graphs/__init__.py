"""Diffusion and eigenvectors of sparse graphs."""
