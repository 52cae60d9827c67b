"""Finding the faults of meters and sensors, and treating them as holes."""
