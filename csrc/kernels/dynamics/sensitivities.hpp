// The Gauss-Newton normal equations of the simulation error, by forward sensitivities.
//
// A sensitivity is a row of derivatives: by the readout's weights, output by output; by the nodes'
// biases and weights, input by input; a column for the error; and by the run's start.
#pragma once

#include "kernels/dynamics/linearise.hpp"
#include "kernels/rows/gram.hpp"

namespace fastcast {
namespace {

// Sensitivities decay in a stable system, and arithmetic on subnormal numbers is slow. So the
// negligible ones are cleared, every so many steps.
constexpr double kNegligible = 1e-80;
constexpr Index kClearingSteps = 16;

struct SensitivitySpace {
  Index columns;  // of a sensitivity, in whole panels
  double *ring, *direct, *packed, *sums, *by_start, *linearised;
  Index size;
};

inline SensitivitySpace sensitivity_space(const Transition& d, const NormalEquations& out,
                                          double* workspace) {
  const Index columns = round_up(out.weights + 1 + out.starts, kPanel<double>);
  const Index width = d.model.outputs;
  Index size = 0;
  const auto take = [&](Index n) { return size += n, workspace ? workspace + size - n : nullptr; };
  return {columns,
          take((d.y_depth + 1) * width * columns),
          take(2 * width * columns),
          take(kGramSlice * columns),
          take(columns * columns),
          take(out.starts * columns),
          take(2 * linearise_workspace(d)),
          size};
}

inline Index sensitivity_workspace(const Transition& d, const NormalEquations& out) {
  return sensitivity_space(d, out, nullptr).size;
}

// The derivatives of one row by the weights, at fixed regressors. Other entries stay zero.
inline void write_direct(const Transition& d, bool trains_nodes, const Linearised& at,
                         const SensitivitySpace& space, double* direct) {
  constexpr Index lanes = kLanes<double>;
  const Index width = d.model.outputs, terms = d.model.terms, inputs = d.model.inputs;
  const Index nodes = trains_nodes ? d.model.hidden.outputs : 0;
  for (Index k = 0; k < width; ++k, direct += space.columns) {
    for (Index j = 0; j < terms; j += lanes)
      store_first(direct + k * terms + j, terms - j, load(at.terms + j));
    for (Index j = 0; j < nodes; j += lanes) {
      const auto through =
          load(d.model.readout + k * terms + 1 + inputs + j) * load(at.node_slopes + j);
      double* to = direct + width * terms + j;
      for (Index i = 0; i <= inputs; ++i, to += nodes)
        store_first(to, nodes - j, through * at.terms[i]);
    }
  }
}

// The chain rule: now = direct + slopes * the sensitivities of the regressors. The ring holds
// `rows` rows, and the current one starts at `head`.
inline void propagate(const Transition& d, const double* slopes, const double* direct,
                      const SensitivitySpace& space, Index head, Index rows) {
  using V = Vector<double>;
  constexpr Index lanes = kLanes<double>;
  const Index width = d.model.outputs, columns = space.columns;
  double *const ring = space.ring, *const now = ring + head * columns;
  const Index *const taps = d.y_taps, tap_count = d.y_tap_count, padded = d.padded;
  const bool difference = d.difference;
  const auto earlier = [=](Index tap) {
    return ring + (head + tap + (head + tap < 0 ? rows : 0)) * columns;
  };
  for (Index first = 0; first < width; first += kTileRows) {
    with_constant<kTileRows>(width - first, [&](auto height) {
      constexpr int Height = decltype(height)::value;
      for (Index column = 0; column < columns; column += kPanel<double>) {
        V sum[Height][kTileVectors];
        const auto each = [&](auto body) FASTCAST_INLINE_LAMBDA {
          FASTCAST_UNROLL
          for (int k = 0; k < Height; ++k) {
            FASTCAST_UNROLL
            for (int v = 0; v < kTileVectors; ++v)
              body(k, v, (first + k) * columns + column + v * lanes);
          }
        };
        each([&](int k, int v, Index at) { sum[k][v] = load(direct + at); });
        if (difference) {
          const double* last = earlier(-width);
          each([&](int k, int v, Index at) { sum[k][v] += load(last + at); });
        }
        for (Index i = 0; i < tap_count; ++i) {
          const double *from = earlier(taps[i]) + column, *by = slopes + i * padded + first;
          each([&](int k, int v, Index) {
            sum[k][v] = xsimd::fma(V(by[k]), load(from + v * lanes), sum[k][v]);
          });
        }
        each([&](int k, int v, Index at) { store(now + at, sum[k][v]); });
      }
    });
  }
}

inline void clear_negligible(double* values, Index count) {
  using V = Vector<double>;
  for (double* at = values; at < values + count; at += kLanes<double>)
    store(at, xsimd::select(xsimd::abs(load(at)) < V(kNegligible), V(0), load(at)));
}

// Gathers the rows of the Jacobian in the layout of the Gram kernel, which it calls when full.
class JacobianRows {
 public:
  JacobianRows(const SensitivitySpace& space, const NormalEquations& out)
      : space_(space), out_(out) {}

  void add(const double* sensitivity, double gain, double error) {
    const Index columns = space_.columns;
    for (Index j = 0; j < columns; j += panel) {
      FASTCAST_UNROLL
      for (Index v = 0; v < panel; v += lanes)
        store(place(j, held_) + v, load(sensitivity + j + v) * gain);
    }
    *place(out_.weights, held_) = error * gain;
    if (++held_ == kGramSlice) flush();
  }

  // Adds the products with the start's columns, for the rows held since the last such call.
  void sum_by_start() {
    const Index columns = space_.columns, first = out_.weights + 1, last = first + out_.starts;
    for (Index at = first, height; at < last; at += height) {
      height = smaller(last - at, panel - at % panel);
      double* sums = space_.by_start + (at - first) * columns;
      for (Index j = 0; j < columns; j += panel) {
        multiply_add<double>(
            {place(at, summed_), 1, panel, place(j, summed_), panel, held_ - summed_}, height,
            kTileVectors, sums + j, columns, sums + j, columns);
      }
    }
    summed_ = held_;
  }

  void flush() {
    sum_by_start();
    for (; held_ < kGramSlice; ++held_) {
      for (Index j = 0; j < space_.columns; j += lanes) store(place(j, held_), Vector<double>(0));
    }
    const Index columns = out_.weights + 1;
    for (Index which = 0; which * panel < columns; ++which) {
      add_gram_panel(space_.packed, kGramSlice, columns, which,
                     space_.sums + which * space_.columns * panel);
    }
    held_ = summed_ = 0;
  }

  void write_gram() {
    flush();
    const Index n = out_.weights + 1;
    for (Index j = 0; j < n; ++j) {
      const double* column = space_.sums + (j - j % panel) * space_.columns + j % panel;
      for (Index i = 0; i <= j; ++i)
        out_.gram[i * n + j] = out_.gram[j * n + i] = column[i * panel];
    }
  }

 private:
  static constexpr Index lanes = kLanes<double>, panel = kPanel<double>;

  double* place(Index column, Index row) const {
    return space_.packed + (column / panel * kGramSlice + row) * panel + column % panel;
  }

  const SensitivitySpace& space_;
  const NormalEquations& out_;
  Index held_ = 0, summed_ = 0;
};

// The workspace must be zero.
inline void normal_equations(const Transition& d, const ErrorRuns& runs, const NormalEquations& out,
                             double* workspace) {
  const SensitivitySpace space = sensitivity_space(d, out, workspace);
  const Index width = d.model.outputs, measured = width - d.latent, columns = space.columns;
  const Index rows = (d.y_depth + 1) * width, kept = out.weights + 1 + out.starts;
  JacobianRows jacobian(space, out);
  for (Index run = 0; run < runs.count; ++run) {
    const double* y = runs.y + (run * (d.y_depth + runs.steps) + d.y_depth) * width;
    const double* u = runs.u + (run * (d.u_depth + runs.steps) + d.u_depth) * d.u_channels;
    const double* errors = runs.errors + run * runs.steps * measured;
    for (Index at = 0; at < rows * columns; ++at) space.ring[at] = 0;
    for (Index s = 0; s < out.starts; ++s) space.ring[s * columns + out.weights + 1 + s] = 1;

    // Each step is linearised one step early, so that its stores are done before they are read.
    const auto linearised = [&](Index t) {
      return linearised_in(d, space.linearised + t % 2 * linearise_workspace(d));
    };
    const auto direct = [&](Index t) { return space.direct + t % 2 * width * columns; };
    Index head = d.y_depth * width;
    for (Index t = -1; t < runs.lengths[run]; ++t) {
      if (const Index next = t + 1; next < runs.lengths[run]) {
        linearise(d, y + next * width, u + next * d.u_channels, linearised(next));
        write_direct(d, runs.trains_nodes, linearised(next), space, direct(next));
      }
      if (t < 0) continue;
      propagate(d, linearised(t).slopes, direct(t), space, head, rows);
      if (t % kClearingSteps == 0) clear_negligible(space.ring, rows * columns);
      for (Index k = 0; k < measured; ++k) {
        const double error = errors[t * measured + k];
        if (error == error)
          jacobian.add(space.ring + (head + d.latent + k) * columns, runs.gain[k], error);
      }
      head = head + width == rows ? 0 : head + width;
    }
    jacobian.sum_by_start();
    for (Index s = 0; s < out.starts; ++s) {
      double *from = space.by_start + s * columns,
             *to = out.by_start + (run * out.starts + s) * kept;
      for (Index j = 0; j < kept; ++j) to[j] = from[j], from[j] = 0;
    }
  }
  jacobian.write_gram();
}

}  // namespace
}  // namespace fastcast
