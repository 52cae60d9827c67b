// The error's column of the normal equations alone, by one backward pass through each run.
#pragma once

#include "kernels/dynamics/linearise.hpp"

namespace fastcast {
namespace {

struct GradientSpace {
  Index stride;   // of a row of sums, in whole vectors
  double* sums;   // a row for each column of the readout, then for each input of the nodes
  double* pulls;  // on each value of a run, its history first
  double* linearised;
  Index size;
};

inline GradientSpace gradient_space(const Transition& d, Index steps, double* workspace) {
  const Index stride = round_up(d.model.terms, kLanes<double>), width = d.model.outputs;
  Index size = 0;
  const auto take = [&](Index n) { return size += n, workspace ? workspace + size - n : nullptr; };
  return {stride, take((width + 1 + d.model.inputs) * stride),
          take(round_up((d.y_depth + steps) * width, kLanes<double>)),
          take(2 * linearise_workspace(d)), size};
}

inline Index gradient_workspace(const Transition& d, Index steps) {
  return gradient_space(d, steps, nullptr).size;
}

// Hands the pull on one row back to the earlier rows that it read.
inline void pull_back(const Transition& d, const double* slopes, double* pull) {
  const Index width = d.model.outputs;
  for (Index i = 0; i < d.y_tap_count; ++i, slopes += d.padded) {
    double sum = 0;
    for (Index k = 0; k < width; ++k) sum += slopes[k] * pull[k];
    pull[d.y_taps[i]] += sum;
  }
  for (Index k = 0; d.difference && k < width; ++k) pull[k - width] += pull[k];
}

inline void add_weight_pulls(const Transition& d, Index nodes, const Linearised& at,
                             const double* pull, const GradientSpace& space) {
  using V = Vector<double>;
  const Index width = d.model.outputs, terms = d.model.terms, inputs = d.model.inputs;
  const Index stride = space.stride;
  const auto add_outer = [=](double* to, const double* by, Index count, V values) {
    for (Index k = 0; k < count; ++k, to += stride)
      store(to, xsimd::fma(V(by[k]), values, load(to)));
  };
  for (Index j = 0; j < terms; j += kLanes<double>)
    add_outer(space.sums + j, pull, width, load(at.terms + j));
  for (Index j = 0; j < nodes; j += kLanes<double>) {
    V on_nodes(0.0);
    for (Index k = 0; k < width; ++k)
      on_nodes =
          xsimd::fma(V(pull[k]), load(d.model.readout + k * terms + 1 + inputs + j), on_nodes);
    add_outer(space.sums + width * stride + j, at.terms, 1 + inputs,
              on_nodes * load(at.node_slopes + j));
  }
}

// `by_weights` is (weights,), and `by_start` (runs, starts). The workspace must be zero.
inline void gradients(const Transition& d, const ErrorRuns& runs, Index starts, double* by_weights,
                      double* by_start, double* workspace) {
  const GradientSpace space = gradient_space(d, runs.steps, workspace);
  const Index width = d.model.outputs, measured = width - d.latent;
  const Index nodes = runs.trains_nodes ? d.model.hidden.outputs : 0;
  const auto linearised = [&](Index t) {
    return linearised_in(d, space.linearised + t % 2 * linearise_workspace(d));
  };
  for (Index run = 0; run < runs.count; ++run) {
    const double* y = runs.y + (run * (d.y_depth + runs.steps) + d.y_depth) * width;
    const double* u = runs.u + (run * (d.u_depth + runs.steps) + d.u_depth) * d.u_channels;
    const double* errors = runs.errors + run * runs.steps * measured;
    const Index length = runs.lengths[run];
    for (Index at = 0; at < (d.y_depth + length) * width; ++at) space.pulls[at] = 0;
    // Each step is linearised one step early, so that its stores are done before they are read.
    for (Index t = length; t >= 0; --t) {
      if (t) linearise(d, y + (t - 1) * width, u + (t - 1) * d.u_channels, linearised(t - 1));
      if (t == length) continue;
      double* pull = space.pulls + (d.y_depth + t) * width;
      for (Index k = 0; k < measured; ++k) {
        const double error = errors[t * measured + k];
        if (error == error) pull[d.latent + k] += error * runs.gain[k] * runs.gain[k];
      }
      pull_back(d, linearised(t).slopes, pull);
      add_weight_pulls(d, nodes, linearised(t), pull, space);
    }
    for (Index s = 0; s < starts; ++s) *by_start++ = space.pulls[s];
  }
  for (Index row = 0; row < width + 1 + d.model.inputs; ++row) {
    for (Index j = 0; j < (row < width ? d.model.terms : nodes); ++j)
      *by_weights++ = space.sums[row * space.stride + j];
  }
}

}  // namespace
}  // namespace fastcast
