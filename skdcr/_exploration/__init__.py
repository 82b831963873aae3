"""Functions that edit a fitted model, match it to an earlier one, or ask about it."""
