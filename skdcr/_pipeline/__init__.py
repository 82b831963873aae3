"""The one fit: sources, candidates, consensus, training and assignment."""
