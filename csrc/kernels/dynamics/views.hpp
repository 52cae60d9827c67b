// The arguments of the simulation kernels.
#pragma once

#include "kernels/rows/views.hpp"

namespace fastcast {

// An autoregressive model. Its regressors are the values at `y_taps` and then `u_taps`, which are
// offsets from the current row in the histories of y and u.
struct Dynamics {
  RowPlan<double> model;
  const Index *y_taps, *u_taps;
  Index y_tap_count, u_channels, y_depth, u_depth;
  bool difference;
  double limit;
};

// Each matrix has one row per run. `valid_steps` receives the steps that each ran before diverging.
struct SimulationBatch {
  Matrix<const double> y_past, u_past, u;
  Matrix<double> out;
  Index* valid_steps;
  Index steps;
};

// Recursive least squares on the triangular factor of [terms | targets], a row for each term.
struct RlsState {
  double *triangle, *weights;  // weights is (targets, terms)
  Index terms, targets;
};

}  // namespace fastcast
