// The arguments of the predictive controller's kernel.
#pragma once

#include "kernels/dynamics/views.hpp"

namespace fastcast {

// The rows of ControlPlan.by_control and by_output; fastcast/plans/control.py documents them.
struct ControlLimits {
  const double *low, *high, *du_low, *du_high, *weight, *spread, *centre;
};
struct OutputLimits {
  const double *low, *high, *weight, *penalty, *spread;
};

// An input among the regressors. `control` is -1 for a measured one.
struct InputTap {
  Index lag, control;
};

// The variables are `horizon` rows of `controls`, and the outputs `steps` rows of `channels`.
struct ControlProblem {
  Index horizon, steps, controls, channels, max_iterations;
  const Index* inputs;  // the input that each control is
  const InputTap* taps;
  const double* output;  // (width, channels): the outputs' slopes by a row
  ControlLimits u;
  OutputLimits y;
  bool bounds_outputs;
  double unit;  // the largest cost of a move or an error of one spread
};

struct ControlRun {
  double *y, *u;           // each a history and then `steps` rows; measured inputs are filled in
  const double* last;      // the controls last applied
  const double* offset;    // added to each row
  const double* bias;      // added to each row of outputs
  const double* setpoint;  // (steps, channels)
  double* plan;            // the warm start, and then the solution
  double* prediction;      // receives the plan's outputs
};

struct ControlResult {
  bool converged, diverged;
  Index iterations;
};

}  // namespace fastcast
