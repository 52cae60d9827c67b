"""Time stamps as whole numbers on an even grid, and where they lie in the calendar."""
