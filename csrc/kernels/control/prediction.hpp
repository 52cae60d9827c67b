// The outputs that follow from a plan of controls, their cost, and their slopes by the plan.
#pragma once

#include "kernels/control/views.hpp"
#include "kernels/dynamics/simulate.hpp"

namespace fastcast {
namespace {

FASTCAST_INLINE double clipped(double value, double low, double high) {
  value = value < low ? low : value;
  return value > high ? high : value;
}

// Vectors of variables are padded with zeros to this length.
inline Index variable_stride(const ControlProblem& c) {
  return round_up(c.horizon * c.controls, kLanes<double>);
}

// Clips each control to its rate and then to its range, which wins if the two disagree.
inline void make_feasible(const ControlProblem& c, const double* last, double* plan) {
  for (Index k = 0; k < c.controls; ++k) {
    double before = last[k];
    for (Index i = k; i < c.horizon * c.controls; i += c.controls) {
      const double moved = clipped(plan[i], before + c.u.du_low[k], before + c.u.du_high[k]);
      before = plan[i] = clipped(moved, c.u.low[k], c.u.high[k]);
    }
  }
}

// Leaves the run in `run.y` and `run.u`. Returns false if it diverged.
inline bool predict(const Transition& d, const ControlProblem& c, const ControlRun& run,
                    const double* plan, double* outputs, double* workspace) {
  const Index width = d.model.outputs;
  double *y = run.y + d.y_depth * width, *u = run.u + d.u_depth * d.u_channels;
  for (Index t = 0; t < c.steps; ++t, y += width, u += d.u_channels, outputs += c.channels) {
    const double* controls = plan + smaller(t, c.horizon - 1) * c.controls;
    for (Index k = 0; k < c.controls; ++k) u[c.inputs[k]] = controls[k];
    if (!advance(d, y, u, workspace)) return false;
    for (Index k = 0; k < width; ++k) y[k] += run.offset[k];
    for (Index j = 0; j < c.channels; ++j) {
      double sum = run.bias[j];
      for (Index k = d.latent; k < width; ++k) sum += y[k] * c.output[k * c.channels + j];
      outputs[j] = sum;
    }
  }
  return true;
}

inline double cost_of(const ControlProblem& c, const ControlRun& run, const double* plan,
                      const double* outputs) {
  double total = 0;
  for (Index j = 0; j < c.channels; ++j) {
    double errors = 0, excesses = 0;
    for (Index r = j; r < c.steps * c.channels; r += c.channels) {
      const double error = outputs[r] - run.setpoint[r];
      const double excess = outputs[r] - clipped(outputs[r], c.y.low[j], c.y.high[j]);
      errors += error * error, excesses += excess * excess;
    }
    total += c.y.weight[j] * errors + c.y.penalty[j] * excesses;
  }
  for (Index k = 0; k < c.controls; ++k) {
    double moves = 0, before = run.last[k];
    for (Index i = k; i < c.horizon * c.controls; before = plan[i], i += c.controls)
      moves += (plan[i] - before) * (plan[i] - before);
    total += c.u.weight[k] * moves;
  }
  return total;
}

// As `linearise_polynomial`, with a step of the run in each lane. A row would fill a single lane.
inline void polynomial_run_slopes(const Transition& d, const double* y, const double* u,
                                  Index steps, double* slopes, double* workspace) {
  using V = Vector<double>;
  constexpr Index lanes = kLanes<double>;
  const RowPlan<double>& model = d.model;
  const Segment* first = model.polynomial.segments;
  const Segment* last = first + model.polynomial.segment_count;
  const Index width = model.outputs, padded = round_up(steps, lanes);
  double *x = workspace, *weights = x + model.terms * lanes;
  const auto at = [](double* values, Index term) { return values + term * lanes; };
  for (Index t = 0; t < steps; t += lanes) {
    for (Index lane = 0; lane < lanes; ++lane) {
      const Index step = smaller(t + lane, steps - 1);
      gather_scaled(d, y + step * width, u + step * d.u_channels, weights);
      for (Index i = 0; i < model.inputs; ++i) at(x, i)[lane] = weights[i];
    }
    for (const Segment* each = first; each < last; ++each) {
      const auto [factor, source, target, length] = *each;
      const V by = load(at(x, factor));
      for (Index j = 0; j < length; ++j) store(at(x, target + j), by * load(at(x, source + j)));
    }
    for (Index k = 0; k < width; ++k) {
      for (Index j = 1; j < model.terms; ++j)
        store(at(weights, j - 1), V(d.readout[j * d.padded + k]));
      for (const Segment* each = last; each-- > first;) {
        const auto [factor, source, target, length] = *each;
        const V by = load(at(x, factor));
        V by_factor(0.0);
        for (Index j = 0; j < length; ++j) {
          const V weight = load(at(weights, target + j));
          store(at(weights, source + j), xsimd::fma(weight, by, load(at(weights, source + j))));
          by_factor = xsimd::fma(weight, load(at(x, source + j)), by_factor);
        }
        store(at(weights, factor), load(at(weights, factor)) + by_factor);
      }
      for (Index i = 0; i < model.inputs; ++i) {
        store(slopes + (k * model.inputs + i) * padded + t,
              load(at(weights, i)) * model.scaling.gain[i]);
      }
    }
  }
}

// Writes (width, regressors, steps in whole vectors) slopes along the run that `predict` left.
inline void run_slopes(const Transition& d, const ControlRun& run, Index steps, double* slopes,
                       double* workspace) {
  const Index width = d.model.outputs, inputs = d.model.inputs;
  const double *y = run.y + d.y_depth * width, *u = run.u + d.u_depth * d.u_channels;
  if (d.model.is_polynomial) return polynomial_run_slopes(d, y, u, steps, slopes, workspace);
  const Linearised at = linearised_in(d, workspace);
  const Index padded = round_up(steps, kLanes<double>);
  for (Index t = 0; t < steps; ++t) {
    linearise(d, y + t * width, u + t * d.u_channels, at);
    for (Index k = 0; k < width; ++k) {
      for (Index i = 0; i < inputs; ++i)
        slopes[(k * inputs + i) * padded + t] = at.slopes[i * d.padded + k];
    }
  }
}

inline Index prediction_workspace(const Transition& d) {
  const Index in_lanes = 2 * d.model.terms * kLanes<double>;
  return larger(larger(in_lanes, linearise_workspace(d)), simulation_workspace(d, 1));
}

// The chain rule along a run. `rows` receives the slopes by the plan of each column of each step,
// and `jacobian` those of the outputs. No step depends on a later control, and those entries are
// never written: they must be zero already, as must the rows of the history that `rows` starts
// with.
inline void chain_slopes(const Transition& d, const ControlProblem& c, const double* slopes,
                         double* rows, double* jacobian) {
  using V = Vector<double>;
  constexpr Index lanes = kLanes<double>;
  const Index width = d.model.outputs, inputs = d.model.inputs, stride = variable_stride(c);
  const Index padded = round_up(c.steps, lanes);
  double* now = rows + d.y_depth * width * stride;
  for (Index t = 0; t < c.steps; ++t, now += width * stride, jacobian += c.channels * stride) {
    const Index extent = smaller(t + 1, c.horizon) * c.controls;
    for (Index k = 0; k < width; ++k) {
      const double* slope = slopes + k * inputs * padded + t;
      double* row = now + k * stride;
      for (Index v = 0; v < extent; v += lanes) {
        V sum = d.difference ? load(row - width * stride + v) : V(0.0);
        for (Index i = 0; i < d.y_tap_count; ++i)
          sum = xsimd::fma(V(slope[i * padded]), load(now + d.y_taps[i] * stride + v), sum);
        store(row + v, sum);
      }
    }
    for (Index i = d.y_tap_count; i < inputs; ++i) {
      const auto [lag, control] = c.taps[i - d.y_tap_count];
      if (control < 0 || lag > t) continue;
      double* to = now + smaller(t - lag, c.horizon - 1) * c.controls + control;
      for (Index k = 0; k < width; ++k) to[k * stride] += slopes[(k * inputs + i) * padded + t];
    }
    for (Index j = 0; j < c.channels; ++j) {
      for (Index v = 0; v < extent; v += lanes) {
        V sum(0.0);
        for (Index k = d.latent; k < width; ++k)
          sum = xsimd::fma(V(c.output[k * c.channels + j]), load(now + k * stride + v), sum);
        store(jacobian + j * stride + v, sum);
      }
    }
  }
}

}  // namespace
}  // namespace fastcast
