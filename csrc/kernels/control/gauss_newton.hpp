// Finds the plan of least cost by Gauss-Newton steps with a line search.
// fastcast/backends/reference/gauss_newton.py has the same method and explains its constants.
#pragma once

#include "kernels/control/active_set.hpp"

namespace fastcast {
namespace {

constexpr double kStepTolerance = 1e-4, kCostTolerance = 1e-9, kLeastDamping = 1e-8;
constexpr double kSufficientDecrease = 1e-4, kFastestRate = 0.02, kTrustedDamping = 1e-2;
constexpr int kMostTrials = 12;

// Everything that a solve works in. The memory must start as zeros, and serve nothing else.
struct ControlSpace {
  ActiveSet qp;
  double *slopes, *rows, *trial, *outputs, *model;
  Index size;
};

inline ControlSpace control_space(const Transition& d, const ControlProblem& c,
                                  const ControlRun& run, double* memory) {
  const Index n = c.horizon * c.controls, stride = variable_stride(c), rows = c.steps * c.channels;
  Index used = 0;
  const auto take = [&](Index size) {
    const Index at = std::exchange(used, used + round_up(size, kLanes<double>));
    return memory ? memory + at : nullptr;
  };
  const auto variables = [&] { return take(larger(stride, kPanel<double>)); };
  const Index width = d.model.outputs;
  return {{c,
           run,
           n,
           stride,
           rows,
           take(rows * stride),
           take(rows * stride),
           variables(),
           variables(),
           variables(),
           variables(),
           variables(),
           variables(),
           variables(),
           variables(),
           take(rows),
           take(rows),
           take(rows),
           {take(stride * stride), take(stride * stride), variables(), variables(), stride},
           0},
          take(width * d.model.inputs * round_up(c.steps, kLanes<double>)),
          take((d.y_depth + c.steps) * width * stride),
          variables(),
          take(rows),
          take(prediction_workspace(d)),
          used};
}

inline Index control_workspace(const Transition& d, const ControlProblem& c) {
  return control_space(d, c, ControlRun{}, nullptr).size;
}

// Tries the warm start, then holding the last controls, then the middle of their training range.
// If all diverge, it returns false and leaves the controls held.
inline bool first_plan(const Transition& d, const ControlProblem& c, const ControlRun& run,
                       double* workspace) {
  const auto hold = [&](const double* row) {
    for (Index i = 0; row && i < c.horizon * c.controls; ++i) run.plan[i] = row[i % c.controls];
    make_feasible(c, run.last, run.plan);
  };
  const double* starts[]{nullptr, run.last, c.u.centre};
  for (const double* row : starts) {
    hold(row);
    if (predict(d, c, run, run.plan, run.prediction, workspace)) return true;
  }
  hold(run.last);
  return false;
}

inline ControlResult solve_control(const Transition& d, const ControlProblem& c,
                                   const ControlRun& run, double* memory) {
  ControlSpace space = control_space(d, c, run, memory);
  ActiveSet& qp = space.qp;
  if (!first_plan(d, c, run, space.model)) return {false, true, 0};
  const auto adopt = [&](const double* plan, const double* outputs) {
    for (Index i = 0; i < qp.n; ++i) run.plan[i] = plan[i];
    for (Index r = 0; r < qp.rows; ++r) run.prediction[r] = outputs[r];
  };
  double cost = cost_of(c, run, run.plan, run.prediction), damping = 0;
  for (Index iteration = 1; iteration <= c.max_iterations; ++iteration) {
    run_slopes(d, run, c.steps, space.slopes, space.model);
    chain_slopes(d, c, space.slopes, space.rows, qp.jacobian);
    qp.damping = damping + kLeastDamping * c.unit;
    const bool is_optimal = qp.solve(cost);
    double longest = 0, square = 0;
    for (Index k = 0; k < c.controls; ++k) {
      const double gain = 1 / c.u.spread[k];
      for (Index i = k; i < qp.n; i += c.controls) {
        const double move = std::abs(qp.plan[i] - run.plan[i]) * gain;
        longest = move > longest ? move : longest, square += move * move;
      }
    }
    const double promised = cost - cost_of(c, run, qp.plan, qp.outputs);
    if (!(square + std::abs(promised) < HUGE_VAL)) {
      // Slopes that overflow leave NaN where later solves count on zeros.
      for (Index i = 0; i < space.size; ++i) memory[i] = 0;
      return {false, true, iteration};
    }
    const bool is_damped = damping > kTrustedDamping * c.unit;
    if (longest < kStepTolerance && is_damped) {
      damping = 0;
      continue;
    }
    if (longest < kStepTolerance) {
      make_feasible(c, run.last, qp.plan);
      adopt(qp.plan, qp.outputs);
      return {is_optimal, false, iteration};
    }

    const bool is_flat = std::abs(promised) < kCostTolerance * cost;
    double length = 1, reached = HUGE_VAL;
    for (int trial = 0;; ++trial) {
      for (Index i = 0; i < qp.n; ++i)
        space.trial[i] = run.plan[i] + length * (qp.plan[i] - run.plan[i]);
      make_feasible(c, run.last, space.trial);
      const bool is_bounded = predict(d, c, run, space.trial, space.outputs, space.model);
      reached = is_bounded ? cost_of(c, run, space.trial, space.outputs) : HUGE_VAL;
      const double fall = std::abs(promised) * length;
      if (reached < cost - kSufficientDecrease * fall) break;
      if (is_flat || length * longest < kStepTolerance || trial == kMostTrials) {
        const bool is_least = trial < kMostTrials && promised > -kCostTolerance * cost;
        return {is_optimal && is_least, false, iteration};
      }
      length *= clipped(fall / (reached - cost + 2 * fall), 0.1, 0.5);
    }
    for (Index r = 0; r < qp.rows; ++r)
      qp.outputs[r] = run.prediction[r] + length * (qp.outputs[r] - run.prediction[r]);
    const double missed = reached - cost_of(c, run, space.trial, qp.outputs);
    const double rate = length < 1 ? length : clipped(std::abs(missed / promised), kFastestRate, 1);
    const bool is_done = is_flat || rate * longest < kStepTolerance;
    adopt(space.trial, space.outputs);
    if (is_done && is_optimal && !is_damped) return {true, false, iteration};
    damping = missed > 0 && !is_done ? missed / (length * length * square) : 0;
    cost = reached;
  }
  return {false, false, c.max_iterations};
}

}  // namespace
}  // namespace fastcast
