// Simulates free runs of a transition.
#pragma once

#include "kernels/dynamics/linearise.hpp"
#include "kernels/rows/apply.hpp"

namespace fastcast {
namespace {

// Inputs and outputs are copied to and from the caller's layout this many steps at a time.
constexpr Index kChunkSteps = 32;

// Writes the next output to y, the current row of its history. Returns false if it diverged.
inline bool advance(const Transition& d, double* y, const double* u, double* workspace) {
  const RowPlan<double>& model = d.model;
  const ScoreSpace<double> space = score_space(model, 1, workspace);
  gather_scaled(d, y, u, space.x);
  score_row_form(model, space, 1);
  bool bounded = true;
  for (Index k = 0; k < model.outputs; ++k) {
    const double value = d.difference ? space.y[k] + y[k - model.outputs] : space.y[k];
    bounded &= (value <= d.limit) & (value >= -d.limit);
    y[k] = value;
  }
  return bounded;
}

// Advances several runs in lane form. `alive` is 1 for each run that has not diverged, else 0.
template <int Vectors>
FASTCAST_INLINE void advance_lanes(const Transition& d, double* y, const double* u, double* alive,
                                   double* workspace) {
  using V = Vector<double>;
  constexpr Index width = Vectors * kLanes<double>;
  const RowPlan<double>& model = d.model;
  const ScoreSpace<double> space = score_space(model, width, workspace);
  for (Index i = 0; i < model.inputs; ++i) {
    const double* from =
        i < d.y_tap_count ? y + d.y_taps[i] * width : u + d.u_taps[i - d.y_tap_count] * width;
    scale_lanes<Vectors>(model.scaling, i, from, space.x + i * width);
  }
  score_lanes<Vectors>(model, space);
  for (Index at = 0; at < model.outputs * width; at += kLanes<double>) {
    V value = load(space.y + at);
    if (d.difference) value += load(y + at - model.outputs * width);
    const auto bounded = xsimd::abs(value) <= V(d.limit);
    store(y + at, xsimd::select(bounded, value, V(0)));
    store(alive + at % width, xsimd::select(bounded, load(alive + at % width), V(0)));
  }
}

inline Index simulation_workspace(const Transition& d, Index runs) {
  const Index histories =
      (d.y_depth + kChunkSteps) * d.model.outputs + (d.u_depth + kChunkSteps) * d.u_channels;
  return score_workspace(d.model, runs) + histories * (runs <= kFewRows ? 1 : kPanel<double>);
}

// Simulates runs [first, first + count) in lockstep. Vectors = 0 means one run in row form.
template <int Vectors>
void simulate_tile(const Transition& d, const SimulationBatch& runs, Index first, Index count,
                   double* workspace) {
  constexpr Index width = Vectors ? Vectors * kLanes<double> : 1;
  const Index ky = d.model.outputs, ku = d.u_channels;
  double* const y_start = workspace + score_space<double>(d.model, width, nullptr).size;
  double* const y = y_start + d.y_depth * ky * width;
  double* const u_start = y + kChunkSteps * ky * width;
  double* const u = u_start + d.u_depth * ku * width;
  for (double* at = y_start; at < u + kChunkSteps * ku * width; ++at) *at = 0;
  const auto read = [&](const Matrix<const double>& from, Index start, Index length, double* to) {
    if (!length) return;
    copy_block<double>({from.data + first * from.row_step + start, length, count, 1, from.row_step},
                       to, width);
  };
  read(runs.y_past, 0, d.y_depth * ky, y_start);
  read(runs.u_past, 0, d.u_depth * ku, u_start);

  double alive[width], valid_steps[width];
  for (Index lane = 0; lane < width; ++lane) alive[lane] = 1, valid_steps[lane] = 0;
  for (Index done = 0; done < runs.steps && (Vectors || alive[0]); done += kChunkSteps) {
    const Index steps = smaller(kChunkSteps, runs.steps - done);
    read(runs.u, done * ku, steps * ku, u);
    for (Index t = 0; t < steps; ++t) {
      if constexpr (Vectors) {
        advance_lanes<Vectors>(d, y + t * ky * width, u + t * ku * width, alive, workspace);
      } else if (!advance(d, y + t * ky, u + t * ku, workspace)) {
        alive[0] = 0;
      }
      for (Index lane = 0; lane < width; ++lane) valid_steps[lane] += alive[lane];
    }
    copy_block<double>({y, count, steps * ky, 1, width},
                       runs.out.data + first * runs.out.row_step + done * ky, runs.out.row_step);
    for (double* at = y_start; at < y; ++at) *at = at[steps * ky * width];
    for (double* at = u_start; at < u; ++at) *at = at[steps * ku * width];
  }
  for (Index lane = 0; lane < count; ++lane)
    runs.valid_steps[first + lane] = static_cast<Index>(valid_steps[lane]);
}

inline void simulate(const Transition& d, const SimulationBatch& runs, double* workspace) {
  for (Index first = 0, count; first < runs.out.rows; first += count) {
    count = smaller(kPanel<double>, runs.out.rows - first);
    if (count <= kFewRows) {
      simulate_tile<0>(d, runs, first, count = 1, workspace);
    } else if (count <= kLanes<double>) {
      simulate_tile<1>(d, runs, first, count, workspace);
    } else {
      simulate_tile<kTileVectors>(d, runs, first, count, workspace);
    }
  }
}

}  // namespace
}  // namespace fastcast
