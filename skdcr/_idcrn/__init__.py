"""IDCRN and its predecessors, DCRN and DFCN."""
