// The slopes of a transition's next row, by each of its regressors.
#pragma once

#include "kernels/dense.hpp"
#include "kernels/dynamics/views.hpp"
#include "kernels/rows/polynomial.hpp"

namespace fastcast {
namespace {

struct Linearised {
  double* terms;        // 1, the scaled regressors, then the products or the nodes
  double* node_slopes;  // of each node by its own input
  double* slopes;       // (regressors, padded), then working memory
  Index size;
};

inline Linearised linearised_in(const Transition& d, double* workspace) {
  const Index terms = round_up(d.model.terms, kLanes<double>) + kLanes<double>;
  const Index size = 2 * terms + d.model.terms * d.padded;
  if (!workspace) return {nullptr, nullptr, nullptr, size};
  return {workspace, workspace + terms, workspace + 2 * terms, size};
}

inline Index linearise_workspace(const Transition& d) { return linearised_in(d, nullptr).size; }

// y and u point at the current rows of their histories.
FASTCAST_INLINE void gather_scaled(const Transition& d, const double* y, const double* u,
                                   double* x) {
  const Scaling<double>& s = d.model.scaling;
  for (Index i = 0; i < d.model.inputs; ++i) {
    const double value = i < d.y_tap_count ? y[d.y_taps[i]] : u[d.u_taps[i - d.y_tap_count]];
    x[i] = (value - s.center[i]) * s.gain[i];
  }
}

// Reverse accumulation: each product hands its weight back to its two factors.
inline void linearise_polynomial(const Transition& d, const Linearised& at) {
  using V = Vector<double>;
  const Polynomial& polynomial = d.model.polynomial;
  const Segment *first = polynomial.segments, *last = first + polynomial.segment_count;
  double* x = at.terms + 1;
  for (const Segment* each = first; each < last; ++each) {
    for (Index j = 0; j < each->length; ++j)
      x[each->target + j] = x[each->factor] * x[each->source + j];
  }
  const Index step = d.padded;
  for (Index k = 0; k < (d.model.terms - 1) * step; k += kLanes<double>)
    store(at.slopes + k, load(d.readout + step + k));
  for (double* lane = at.slopes; lane < at.slopes + step; lane += kLanes<double>) {
    for (const Segment* each = last; each-- > first;) {
      V by_factor(0.0);
      for (Index j = 0; j < each->length; ++j) {
        const V weight = load(lane + (each->target + j) * step);
        double* source = lane + (each->source + j) * step;
        store(source, xsimd::fma(weight, V(x[each->factor]), load(source)));
        by_factor = xsimd::fma(weight, V(x[each->source + j]), by_factor);
      }
      store(lane + each->factor * step, load(lane + each->factor * step) + by_factor);
    }
  }
}

inline void linearise_nodes(const Transition& d, const Linearised& at) {
  using V = Vector<double>;
  constexpr Index lanes = kLanes<double>, panel = kPanel<double>;
  const Dense<double>& layer = d.model.hidden;
  const Index inputs = d.model.inputs, nodes = layer.outputs, step = d.padded;
  double *x = at.terms + 1, *hidden = x + inputs;
  with_activation_and_slope(d.model.activation, [&](auto function, auto slope) {
    for (Index j = 0; j < nodes; j += lanes) {
      const double* weights = layer.panels + (j - j % panel) * inputs + j % panel;
      V z = load(layer.bias + j);
      for (Index i = 0; i < inputs; ++i) z = xsimd::fma(V(x[i]), load(weights + i * panel), z);
      const V value = function(z);
      store(hidden + j, value);
      store(at.node_slopes + j, slope(z, value));
    }
  });
  const double* start = d.readout + step;
  double* through = at.slopes + inputs * step;
  for (Index j = 0; j < nodes; ++j) {
    for (Index k = 0; k < step; k += lanes)
      store(through + j * step + k, load(start + (inputs + j) * step + k) * at.node_slopes[j]);
  }
  for (Index j = 0; j < larger(nodes, 1); j += panel, start = at.slopes) {
    for (Index k = 0; k < step; k += panel) {
      multiply_add<double>({layer.panels + j * inputs, panel, 1, through + j * step + k, step,
                            smaller(panel, nodes - j)},
                           inputs, (step - k) / lanes, start + k, step, at.slopes + k, step);
    }
  }
}

// The slopes are by the unscaled regressors, and leave out the row that `difference` adds.
inline void linearise(const Transition& d, const double* y, const double* u, const Linearised& at) {
  at.terms[0] = 1;
  gather_scaled(d, y, u, at.terms + 1);
  d.model.is_polynomial ? linearise_polynomial(d, at) : linearise_nodes(d, at);
  for (Index i = 0; i < d.model.inputs; ++i) {
    double* row = at.slopes + i * d.padded;
    for (Index k = 0; k < d.padded; k += kLanes<double>)
      store(row + k, load(row + k) * d.model.scaling.gain[i]);
  }
}

// Writes the row that follows from the terms of `linearise`. Returns false if it diverged.
inline bool read_out(const Transition& d, const double* terms, double* y) {
  using V = Vector<double>;
  const Index width = d.model.outputs;
  bool bounded = true;
  for (Index k = 0; k < width; k += kLanes<double>) {
    V sum(0.0);
    for (Index j = 0; j < d.model.terms; ++j)
      sum = xsimd::fma(V(terms[j]), load(d.readout + j * d.padded + k), sum);
    if (d.difference) sum += load_first(y - width + k, width - k);
    bounded &= xsimd::all(xsimd::abs(sum) <= V(d.limit));
    store_first(y + k, width - k, sum);
  }
  return bounded;
}

// Writes (width, regressors) slopes to `out`.
inline void slopes_at(const Transition& d, const double* y, const double* u, double* out,
                      double* workspace) {
  const Linearised at = linearised_in(d, workspace);
  linearise(d, y, u, at);
  for (Index k = 0; k < d.model.outputs; ++k) {
    for (Index i = 0; i < d.model.inputs; ++i) *out++ = at.slopes[i * d.padded + k];
  }
}

}  // namespace
}  // namespace fastcast
