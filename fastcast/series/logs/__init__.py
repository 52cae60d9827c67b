"""The logs of a plant, as evenly spaced runs of outputs and inputs."""
