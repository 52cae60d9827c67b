// The records that the forecasting kernels take. fastcast/plans/windows.py, network.py and
// theta.py explain their fields.
#pragma once

#include "kernels/views.hpp"

namespace fastcast {

enum class Statistic : Index { mean, change, zeros, present, contrast, median, low, high };

struct Summary {
  Statistic statistic;
  Index channel, period, offset, count, stride, lag;
};

// Order statistics sort their values in registers, which bounds how many they can take.
constexpr Index kMostSorted = 8;
// Statistics are taken for so many samples at a time, and need twice that workspace for each.
constexpr Index kSampleTile = 64;

// Windows of a panel. Each has `steps.columns` samples, one for each of its steps.
struct PanelWindows {
  Matrix<const double> values;
  Index past_channels, horizon;
  const Index *targets, *starts, *origins;
  Matrix<const Index> steps;
};

// `center` and `gain` have a row for every window.
struct WindowScaling {
  const double *center, *gain;
  Index relative;
  double limit;
};

struct OwnScaling {
  Index level_rows, change_lag;
  double of_spread, of_level, least, gain_prior;
};

struct ThetaPlan {
  Index season, span, fewest_averaged, fewest_sloped;
  const double* alphas;
  Index alpha_count;
  double season_fade, shrinkage, drift_share, variance_fade, multiplicative_share, least_factor;
};

// Consecutive inputs of a network: sample i has row `index[i]` of `table`.
struct InputTable {
  Matrix<const float> table;
  const Index* index;
};

struct NetworkInputs {
  const InputTable* tables;
  Index table_count;
  const float *low, *high, *mean, *gain;
};

constexpr Index kNetworkOutputs = 16, kDropoutShift = 97;

// `weights` holds each layer's matrix and bias, and then the weights of the linear skip.
struct NetworkShape {
  Index inputs, width, depth;
};

// Output k is reference + scale * weights[k] . sinh(gain * quantiles). Each sample has a reference,
// and each window a scale.
struct QuantileMix {
  const float* weights;
  Index outputs;
  float gain;
  const double *scale, *reference;
};

// One quantile of consecutive samples. Blend in fastcast/plans/blend.py explains the fields.
struct SpreadPart {
  double weight;
  const double *quantile, *center;
};

struct Blend {
  const SpreadPart* parts;
  Index part_count;
  double band_weight, apart_gain;
  const double *bands, *apart, *widening, *mean, *floor;
};

// The weights, Adam's two moments and the running mean of the weights, all of one length.
struct AdamState {
  float *weights, *momentum, *variance, *average;
  Index size;
};

// `order` has a contiguous row of samples for each step, and `rate` and `averaging` a value.
struct TrainingRun {
  Matrix<const Index> order;
  Matrix<const float> keep;
  const float *answers, *levels, *rate, *averaging, *decay;
  float momentum_rate, variance_rate;
};

// As Profiles in fastcast/plans/profile.py.
struct SeriesProfile {
  double low, high, largest, total, moves, stretches, most_repeats, lowest;
};

}  // namespace fastcast
