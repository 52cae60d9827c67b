// One step of an extended Kalman filter on a transition's state and, if asked, its readout.
#pragma once

#include <cmath>

#include "kernels/dynamics/simulate.hpp"

namespace fastcast {
namespace {

// Rows of the covariance are padded with zeros to whole vectors.
FASTCAST_INLINE void add_scaled(double* to, double by, const double* from, Index n) {
  for (Index j = 0; j < n; j += kLanes<double>)
    store(to + j, xsimd::fma(Vector<double>(by), load(from + j), load(to + j)));
}

// Fills in the covariance of the current row, from that of the history and the weights.
inline void predict_covariance(const Transition& d, const FilterState& f, const Linearised& at) {
  const Index width = d.model.outputs, now = d.y_depth * width, weights = now + width;
  const Index terms = f.size > weights ? d.model.terms : 0;
  // Calls add(slope, index) for everything that column k of the current row depends on.
  const auto chain = [&](Index k, auto add) {
    for (Index i = 0; i < d.y_tap_count; ++i) add(at.slopes[i * d.padded + k], now + d.y_taps[i]);
    if (d.difference) add(1.0, now - width + k);
    for (Index j = 0; j < terms; ++j) add(at.terms[j], weights + k * terms + j);
  };
  for (Index k = 0; k < width; ++k) {
    double* row = f.covariance + (now + k) * f.stride;
    for (Index j = 0; j < f.size; j += kLanes<double>) store(row + j, Vector<double>(0));
    chain(k, [&](double by, Index i) { add_scaled(row, by, f.covariance + i * f.stride, f.size); });
  }
  for (Index k = 0; k < width; ++k) {
    double* row = f.covariance + (now + k) * f.stride;
    for (Index other = k; other < width; ++other) {
      double sum = other == k ? f.process[k] : 0;
      chain(other, [&](double by, Index i) { sum += by * row[i]; });
      row[now + other] = sum;
    }
    for (Index j = 0; j < f.size; ++j) f.covariance[j * f.stride + now + k] = row[j];
  }
}

// Learning clips an error at this many times the recent ones, so that one wild measurement does
// little harm. A lasting change doubles that bound every other step. The floor lets it recover.
constexpr double kLargestSurprise = 5, kSurpriseRate = 0.05, kLeastSurprise = 1e-6;

// Takes in the measurement of one column. Weights that do not change keep their covariance.
inline void correct(const Transition& d, const FilterState& f, Index column, double error,
                    double* y, double* gain) {
  const Index now = d.y_depth * d.model.outputs, weights = now + d.model.outputs;
  const double* row = f.covariance + (now + column) * f.stride;
  const double spread = row[now + column] > 0 ? row[now + column] : 0;
  const double root = 1 / std::sqrt(spread + f.measurement[column - d.latent]);
  if (f.change) {
    const double most = kLargestSurprise * std::sqrt(*f.surprise) / root;
    error = error > most ? most : error < -most ? -most : error;
    *f.surprise += kSurpriseRate * (error * root * error * root + kLeastSurprise - *f.surprise);
  }
  for (Index j = 0; j < f.size; j += kLanes<double>) store(gain + j, load(row + j) * root);
  for (Index i = 0; i < f.size; ++i) {
    double* to = f.covariance + i * f.stride;
    if (i < weights) y[i - now] += gain[i] * (root * error);
    if (i >= weights && f.change) f.change[i - weights] += gain[i] * (root * error);
    if (i < weights || f.change) {
      add_scaled(to, -gain[i], gain, f.size);
    } else {
      for (Index j = 0; j < weights; ++j) to[j] = f.covariance[j * f.stride + i];
    }
  }
}

// The current row becomes the newest of the history.
inline void shift_covariance(const Transition& d, const FilterState& f) {
  const Index width = d.model.outputs, now = d.y_depth * width;
  for (Index i = 0; i < now; ++i) {
    double* row = f.covariance + i * f.stride;
    for (Index j = 0; j < f.size; j += kLanes<double>)
      store(row + j, load(row + width * f.stride + j));
  }
  for (Index i = 0; i < f.size; ++i) {
    double* row = f.covariance + i * f.stride;
    for (Index j = 0; j < now; ++j) row[j] = row[j + width];
  }
}

inline Index filter_workspace(const Transition& d, Index stride) {
  return larger(linearise_workspace(d) + stride, simulation_workspace(d, 1));
}

// Predicts the current row of y, and copies its measured columns to `predicted`. The measurements
// that are not NaN then correct that row, its history and `f.change`; `measured` may be null. The
// covariance moves on by a row. A prediction that diverges stays in y, and gives false at once.
inline bool filter_step(const Transition& d, const FilterState& f, double* y, const double* u,
                        const double* measured, double* predicted, double* workspace) {
  const Linearised at = linearised_in(d, workspace);
  linearise(d, y, u, at);
  if (!read_out(d, at.terms, y)) return false;
  predict_covariance(d, f, at);
  const Index count = d.model.outputs - d.latent;
  for (Index k = 0; k < count; ++k) predicted[k] = y[d.latent + k];
  for (Index k = 0; measured && k < count; ++k) {
    const double error = measured[k] - y[d.latent + k];
    if (error == error) correct(d, f, d.latent + k, error, y, workspace + at.size);
  }
  shift_covariance(d, f);
  return true;
}

}  // namespace
}  // namespace fastcast
