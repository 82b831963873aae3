"""From raw tables to a few well-scaled columns."""
