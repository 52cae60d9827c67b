"""What holidays do to a series, measured apart from the members."""
