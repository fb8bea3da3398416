"""The thesis's measures, as pure functions of scores."""
