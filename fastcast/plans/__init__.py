"""Plans are the result of a fit: frozen records of arrays that every back end can run."""
