// The arguments of the kernels that step and linearise a transition.
#pragma once

#include "kernels/rows/views.hpp"

namespace fastcast {

// See Transition in fastcast/plans/transition.py. The regressors are the values at `y_taps` and
// then `u_taps`, which are offsets from the current row in the histories of rows and of inputs.
struct Transition {
  RowPlan<double> model;
  const Index *y_taps, *u_taps;
  Index y_tap_count, u_channels, y_depth, u_depth, latent;
  bool difference;
  double limit;
  // The readout again as (terms, padded), where `padded` rounds the outputs up to whole vectors.
  const double* readout;
  Index padded;
};

// Each matrix has one row per run. `valid_steps` receives the steps that each ran before diverging.
struct SimulationBatch {
  Matrix<const double> y_past, u_past, u;
  Matrix<double> out;
  Index* valid_steps;
  Index steps;
};

// Free runs with their errors; fastcast/backends/protocol.py describes `normal_equations`.
struct ErrorRuns {
  const double *y, *u;   // each run's history and then its steps
  const double* errors;  // (runs, steps, measured)
  const double* gain;    // (measured,)
  const Index* lengths;
  Index count, steps;
  bool trains_nodes;
};

// `gram` is (weights + 1, weights + 1), and `by_start` (runs, starts, weights + 1 + starts).
struct NormalEquations {
  double *gram, *by_start;
  Index weights, starts;
};

// Recursive least squares on the triangular factor of [terms | targets], a row for each term.
struct RlsState {
  double *triangle, *weights;  // weights is (targets, terms)
  Index terms, targets;
};

// An extended Kalman filter on [history, current row, readout weights by output].
struct FilterState {
  double* covariance;  // rows of `stride`, of which the first `size` are in use
  Index size, stride;
  const double *process, *measurement;  // variances, for each column and each measured one
  // Receives the change of each weight. If null, the weights stay as they are.
  double* change;
  // The running mean of the squared errors over their expected variance, while the weights learn.
  double* surprise;
};

}  // namespace fastcast
