"""The ways of fitting a transition: one step ahead, sparsely, and on the simulation error."""
