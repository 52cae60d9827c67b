// Minimises the cost of a linearised prediction by a primal active-set method. Every iterate is
// within the bounds and better than the one before, so it can stop at any time.
//
// A control at a bound is pinned, and one at its rate bound is linked to the step before. Linked
// steps move as a block, which stands still if one of them is pinned. An output beyond a soft bound
// is pressed: its penalty is part of the Hessian. Each mark is -1 or 1 for the side, or 0.
#pragma once

#include "kernels/control/conjugate_basis.hpp"
#include "kernels/control/prediction.hpp"

namespace fastcast {
namespace {

struct ActiveSet {
  // Distances, in spreads, and slopes, in units of cost, count as zero below this.
  static constexpr double kTiny = 1e-12;

  const ControlProblem& c;
  const ControlRun& run;
  Index n, stride, rows;
  double *jacobian, *weighted;                                                // (rows, stride)
  double *plan, *gradient, *descent, *curved, *low, *high, *pinned, *linked;  // (stride,)
  double *outputs, *change, *pressed;                                         // (rows,)
  ConjugateBasis basis;
  double damping;  // the cost of moving a control by one spread from `run.plan`

  struct Constraint {
    double* mark = nullptr;
    double side = 0;
    bool operator==(const Constraint&) const = default;
  };

  // Starts from `run.plan`, and leaves `plan` and `outputs`. Returns whether they are optimal.
  bool solve(double cost) {
    start();
    Constraint released;
    bool is_optimal = false;
    // Each constraint may come and go a few times.
    for (Index left = 4 * (n + (c.bounds_outputs ? rows : 0)) + 8; left && !is_optimal; --left) {
      const Constraint met = descend();
      // Rounding alone can turn a step back into the constraint that it has just left.
      is_optimal = met.mark && met == released;
      released = {};
      if (met.mark) {
        enforce(met);
      } else if (!relax_outputs()) {
        released = release(kTiny * (c.unit + cost));
        is_optimal = !released.mark;
      }
    }
    if (!c.bounds_outputs) {
      for (Index i = 0; i < n; ++i) descent[i] = run.plan[i] - plan[i];
      times_rows(jacobian, rows, stride, descent, n, change);
      for (Index r = 0; r < rows; ++r) outputs[r] -= change[r];
    }
    return is_optimal;
  }

  // Marks what holds at the start, with at most one pin in a block.
  void start() {
    const Index m = c.controls;
    for (Index k = 0; k < m; ++k) {
      const double tiny = kTiny * c.u.spread[k];
      const auto side = [&](double value, double least, double most) {
        return value >= most - tiny ? 1.0 : value <= least + tiny ? -1.0 : 0.0;
      };
      low[k] = clipped(run.last[k] + c.u.du_low[k], c.u.low[k], c.u.high[k]);
      high[k] = clipped(run.last[k] + c.u.du_high[k], c.u.low[k], c.u.high[k]);
      bool has_pin = false;
      for (Index i = k; i < n; i += m) {
        plan[i] = run.plan[i];
        if (i >= m) low[i] = c.u.low[k], high[i] = c.u.high[k];
        linked[i] = i < m ? 0 : side(plan[i] - plan[i - m], c.u.du_low[k], c.u.du_high[k]);
        has_pin &= linked[i] != 0;
        pinned[i] = has_pin ? 0 : side(plan[i], low[i], high[i]);
        has_pin |= pinned[i] != 0;
      }
    }
    for (Index j = 0; j < c.channels; ++j) {
      for (Index r = j; r < rows; r += c.channels) {
        outputs[r] = run.prediction[r];
        pressed[r] = outputs[r] > c.y.high[j] ? 1 : outputs[r] < c.y.low[j] ? -1 : 0;
      }
    }
    factor();
  }

  double excess(Index r, Index j) const {
    return outputs[r] - (pressed[r] > 0 ? c.y.high[j] : c.y.low[j]);
  }

  // The variables that output r can depend on.
  Index reach(Index r) const { return smaller(r / c.channels + 1, c.horizon) * c.controls; }

  // Forms half the gradient and half the Hessian, and a basis of the free blocks.
  void factor() {
    constexpr Index lanes = kLanes<double>, panel = kPanel<double>;
    const Index m = c.controls;
    for (Index t = 0, r = 0; t < c.steps; ++t) {
      for (Index j = 0; j < c.channels; ++j, ++r) {
        const double weight = c.y.weight[j] + (pressed[r] ? c.y.penalty[j] : 0);
        change[r] = c.y.weight[j] * (outputs[r] - run.setpoint[r]);
        if (pressed[r]) change[r] += c.y.penalty[j] * excess(r, j);
        for (Index v = 0; v < smaller(t + 1, c.horizon) * m; v += lanes)
          store(weighted + r * stride + v, load(jacobian + r * stride + v) * weight);
      }
    }
    sum_rows(jacobian, rows, stride, change, n, gradient);
    double* hessian = basis.hessian;
    for (Index v = 0; v < panel; v += lanes) store(curved + v, Vector<double>(0));
    for (Index j = 0; j < n; j += panel) {
      for (Index i = 0; i < n; i += kTileRows) {
        const Index skipped = larger(i, j) / m * c.channels, at = skipped * stride;
        multiply_add<double>(
            {weighted + at + i, 1, stride, jacobian + at + j, stride, rows - skipped},
            smaller(kTileRows, n - i), (stride - j) / lanes, curved, 0, hessian + i * stride + j,
            stride);
      }
    }
    for (Index k = 0; k < m; ++k) {
      const double weight = c.u.weight[k], damped = damping / (c.u.spread[k] * c.u.spread[k]);
      for (Index i = k; i < n; i += m) {
        const double move = weight * (plan[i] - (i < m ? run.last[k] : plan[i - m]));
        gradient[i] += move + damped * (plan[i] - run.plan[i]);
        hessian[i * stride + i] += weight + damped;
        if (i < m) continue;
        gradient[i - m] -= move;
        hessian[(i - m) * stride + i - m] += weight;
        hessian[i * stride + i - m] -= weight;
        hessian[(i - m) * stride + i] -= weight;
      }
    }
    basis.rank = basis.extent = 0;
    for (Index last = 0; last < n; ++last) {
      if (last + m < n && linked[last + m]) continue;
      Index first = last;
      while (!pinned[first] && linked[first]) first -= m;
      if (!pinned[first]) basis.add(first, last, m);
    }
  }

  // Takes Newton's step up to the first constraint in its way, and returns that.
  Constraint descend() {
    const Index m = c.controls;
    basis.solve(gradient, descent);
    // Blocks must move exactly as one, or rounding would meet constraints that already hold.
    for (Index i = 0; i < n; ++i) descent[i] = pinned[i] ? 0 : descent[linked[i] ? i - m : i];
    for (Index i = n - 1; i >= m; --i) {
      if (linked[i]) descent[i - m] = descent[i];
    }
    double length = 1;
    Constraint met;
    const auto limit = [&](double* mark, double value, double fall, double least, double most) {
      const double end = value - length * fall;
      if (!((end > most && fall < 0) || (end < least && fall > 0)) || *mark) return;
      length = clipped((value - (fall < 0 ? most : least)) / fall, 0, length);
      met = {mark, fall < 0 ? 1.0 : -1.0};
    };
    for (Index k = 0; k < m; ++k) {
      for (Index i = k; i < n; i += m) {
        limit(pinned + i, plan[i], descent[i], low[i], high[i]);
        if (i < m) continue;
        limit(linked + i, plan[i] - plan[i - m], descent[i] - descent[i - m], c.u.du_low[k],
              c.u.du_high[k]);
      }
    }
    if (c.bounds_outputs) {
      times_rows(jacobian, rows, stride, descent, n, change);
      for (Index j = 0; j < c.channels; ++j) {
        for (Index r = j; r < rows; r += c.channels)
          limit(pressed + r, outputs[r], change[r], c.y.low[j], c.y.high[j]);
      }
      for (Index r = 0; r < rows; ++r) outputs[r] -= length * change[r];
    }
    sum_rows(basis.hessian, n, stride, descent, n, curved);
    for (Index i = 0; i < n; ++i) plan[i] -= length * descent[i], gradient[i] -= length * curved[i];
    return met;
  }

  void enforce(const Constraint& met) {
    *met.mark = met.side;
    if (met.mark >= pinned && met.mark < pinned + n) {
      const Index i = met.mark - pinned;
      plan[i] = met.side > 0 ? high[i] : low[i];
      basis.fix(i, -1);
    } else if (met.mark >= linked && met.mark < linked + n) {
      basis.fix(met.mark - linked, met.mark - linked - c.controls);
    } else {
      const Index r = met.mark - pressed;
      basis.add_curvature(c.y.penalty[r % c.channels], jacobian + r * stride, reach(r));
    }
  }

  // Lifts the penalty from outputs that are back within their bounds. Returns whether any were.
  bool relax_outputs() {
    bool has_relaxed = false, is_current = true;
    for (Index j = 0; c.bounds_outputs && j < c.channels; ++j) {
      for (Index r = j; r < rows; r += c.channels) {
        if (!pressed[r] || !(pressed[r] * excess(r, j) < -kTiny * c.y.spread[j])) continue;
        const double *row = jacobian + r * stride, pull = excess(r, j);
        add_outer(gradient, 1, stride, -c.y.penalty[j], &pull, row, n);
        is_current = is_current && basis.add_curvature(-c.y.penalty[j], row, reach(r));
        pressed[r] = 0, has_relaxed = true;
      }
    }
    if (!is_current) factor();
    return has_relaxed;
  }

  // Drops the constraint whose multiplier has the wrong sign by most, if by more than `least`. The
  // multiplier is the slope along the part of its block that it would set free.
  Constraint release(double least) {
    const Index m = c.controls;
    Constraint best;
    Index from = 0, to = 0;
    for (Index k = 0; k < m; ++k) {
      const auto consider = [&](double* mark, double slope, Index first, Index last) {
        if (!(*mark * slope * c.u.spread[k] > least)) return;
        least = *mark * slope * c.u.spread[k];
        best = {mark, *mark}, from = first, to = last;
      };
      for (Index first = k, last; first < n; first = last + m) {
        double whole = 0, before = 0;
        Index pin = -1;
        for (last = first;; last += m) {
          whole += gradient[last];
          if (pinned[last]) pin = last;
          if (last + m >= n || !linked[last + m]) break;
        }
        if (pin >= 0) consider(pinned + pin, whole, first, last);
        for (Index i = first + m; i <= last; i += m) {
          before += gradient[i - m];
          if (i <= pin) consider(linked + i, -before, first, i - m);
          if (i > pin) consider(linked + i, whole - before, i, last);
        }
      }
    }
    if (best.mark) *best.mark = 0, basis.add(from, to, m);
    return best;
  }
};

}  // namespace
}  // namespace fastcast
