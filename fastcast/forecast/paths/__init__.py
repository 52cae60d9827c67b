"""Joint paths of the future, and the totals and peaks that they give."""
