"""Telling users what a fitted model found."""
