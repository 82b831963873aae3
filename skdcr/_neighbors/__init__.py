"""Nearest neighbours, and placing new rows by them."""
