"""What a fit ends in: frozen records of arrays that say what to compute, and not how."""
