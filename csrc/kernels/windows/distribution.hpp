// The quantiles of a forecast, in lane form, where a vector spans samples.
#pragma once

#include "kernels/activation.hpp"
#include "kernels/windows/statistics.hpp"

namespace fastcast {
namespace {

using Floats = Vector<float>;

// Reads a vector's worth of samples, or else all `rows`, as a vector for each level.
FASTCAST_INLINE void load_levels(const float* from, Index rows, Floats* levels) {
  FASTCAST_UNROLL
  for (Index k = 0; k < kNetworkOutputs; k += kLanes<float>) {
    transpose_block(from + k, kNetworkOutputs, rows, kLanes<float>,
                    [&](Index j, Floats level) FASTCAST_INLINE_LAMBDA { levels[k + j] = level; });
  }
}

// From the network's squashed levels.
inline void mix_quantiles(const QuantileMix& mix, const float* quantiles, Index windows,
                          Index steps, double* out, Index out_step) {
  constexpr Index tile = 64;
  const Index samples = windows * steps;
  for (Index first = 0, window = 0, step = 0; first < samples; first += tile) {
    const Index rows = smaller(tile, samples - first);
    double scale[tile];
    for (Index i = 0; i < rows; ++i) {
      scale[i] = mix.scale[window];
      if (++step == steps) step = 0, ++window;
    }
    Floats levels[tile / kLanes<float>][kNetworkOutputs];
    for (Index v = 0; v < tile / kLanes<float>; ++v) {
      const Index i = smaller(v * kLanes<float>, rows);
      load_levels(quantiles + (first + i) * kNetworkOutputs, rows - i, levels[v]);
      for (Floats& level : levels[v]) level = fast_sinh(level * mix.gain);
    }
    for (Index k = 0; k < mix.outputs; ++k) {
      Floats sums[tile / kLanes<float>];
      for (Floats& sum : sums) sum = 0.0f;
      for (Index j = 0; j < kNetworkOutputs; ++j) {
        const float weight = mix.weights[k * kNetworkOutputs + j];
        // A quantile lies between two levels.
        if (weight == 0) continue;
        FASTCAST_UNROLL
        for (Index v = 0; v < tile / kLanes<float>; ++v) {
          sums[v] = xsimd::fma(Floats(weight), levels[v][j], sums[v]);
        }
      }
      float mixed[tile];
      for (Index v = 0; v < tile / kLanes<float>; ++v) store(mixed + v * kLanes<float>, sums[v]);
      double* to = out + k * out_step + first;
      for (Index i = 0; i < rows; ++i) to[i] = mixed[i] * scale[i] + mix.reference[first + i];
    }
  }
}

// From the members' quantiles. `bands` and `apart` may be null.
inline void blend_quantile(const Blend& blend, Index count, double* out) {
  const Blend b = blend;
  along_row(count, [&](Index i, Index n) FASTCAST_INLINE_LAMBDA {
    const auto at = [=](const double* values)
                        FASTCAST_INLINE_LAMBDA { return load_first(values + i, n); };
    const Doubles band = b.bands ? if_present(at(b.bands), at(b.bands)) : Doubles(0.0);
    Doubles sum = b.band_weight * band, weight(b.band_weight);
    for (const SpreadPart* part = b.parts; part < b.parts + b.part_count; ++part) {
      const Doubles spread = at(part->quantile) - at(part->center);
      sum += if_present(spread, part->weight * spread);
      weight += if_present(spread, part->weight);
    }
    Doubles spread = xsimd::select(weight > 0.0, sum / weight, band);
    if (b.apart) spread += b.apart_gain * at(b.apart);
    const Doubles value = spread * at(b.widening) + at(b.mean), floor = at(b.floor);
    store_first(out + i, n, xsimd::select(value < floor, floor, value));
  });
}

}  // namespace
}  // namespace fastcast
