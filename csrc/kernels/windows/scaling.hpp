// Windows of a panel in the units that a ridge learns in.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/multiply.hpp"
#include "kernels/windows/statistics.hpp"

namespace fastcast {
namespace {

// The sum of z^(k - K) / (2k + 1) from k = K on, to rounding for z below 0.03.
template <int K = 1>
FASTCAST_INLINE Doubles odd_series(Doubles z) {
  if constexpr (K == 10) {
    return 1.0 / (2 * K + 1);
  } else {
    return xsimd::fma(odd_series<K + 1>(z), z, Doubles(1.0 / (2 * K + 1)));
  }
}

// For positive x = 2^n m, with m near 1: n log 2 + 2 atanh((m - 1) / (m + 1)). It is three times
// as fast as xsimd's.
FASTCAST_INLINE Doubles fast_log(Doubles x) {
  using Bits = xsimd::batch<std::uint64_t>;
  const auto bits = [](Doubles value) { return xsimd::bitwise_cast<std::uint64_t>(value); };
  const auto is_subnormal = x < 0x1p-1022;
  const Bits normal = bits(xsimd::select(is_subnormal, x * 0x1p54, x));
  const Bits exponent = (normal + (bits(1.0) - bits(0.7071067811865476))) >> 52;
  const Doubles m = xsimd::bitwise_cast<double>(normal + bits(1.0) - (exponent << 52));
  const Doubles n =
      xsimd::bitwise_cast<double>(exponent | bits(0x1p52)) -
      xsimd::select(is_subnormal, Doubles(0x1p52 + 1023 + 54), Doubles(0x1p52 + 1023));
  const Doubles s = (m - 1.0) / (m + 1.0), z = s * s, twice = s + s;
  return xsimd::fma(n, Doubles(0.6931471805599453), xsimd::fma(twice * z, odd_series(z), twice));
}

// The natural logarithm of the values that are positive and finite, and NaN for the others.
inline void logarithms(const double* values, Index count, double* out) {
  const auto log = [](Doubles x) FASTCAST_INLINE_LAMBDA {
    return xsimd::select((x > 0.0) & (x < kInfinity), fast_log(x), Doubles(kMissing));
  };
  constexpr Index lanes = kLanes<double>;
  Index i = 0;
  // The series is one long chain, so several are run side by side.
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    Doubles logs[4];
    FASTCAST_UNROLL
    for (Index v = 0; v < 4; ++v) logs[v] = log(load(values + i + v * lanes));
    FASTCAST_UNROLL
    for (Index v = 0; v < 4; ++v) store(out + i + v * lanes, logs[v]);
  }
  for (; i < count; i += lanes)
    store_first(out + i, count - i, log(load_first(values + i, count - i)));
}

// Subtracts the mean of the `rows` values before `end` from all `count`, and returns it.
FASTCAST_INLINE double remove_level(double* values, Index count, Index end, Index rows) {
  Doubles sum(0.0);
  along_row(rows, [&](Index j, Index n)
                      FASTCAST_INLINE_LAMBDA { sum += load_first(values + end - rows + j, n); });
  const double level = xsimd::reduce_add(sum) / rows;
  along_row(count, [&](Index j, Index n) FASTCAST_INLINE_LAMBDA {
    store_first(values + j, n, load_first(values + j, n) - level);
  });
  return level;
}

// OwnScaling in fastcast/plans/windows.py has the formulas. A vector spans the rows of a window.
inline void standardise_windows(const OwnScaling& plan, Matrix<double> past,
                                Matrix<double> response, Matrix<double> out) {
  const Index lookback = past.columns, lag = plan.change_lag, steps = out.columns - 2;
  for (Index i = 0; i < past.rows; ++i) {
    double *const y = past.data + i * past.row_step, *const r =
                                                         response.data + i * response.row_step;
    double* const own = out.data + i * out.row_step;
    const double level = remove_level(y, lookback, lookback, plan.level_rows);
    const double spread = std::sqrt(dot(y, y, lookback) / lookback);
    Doubles change(0.0);
    along_row(lookback - lag, [&](Index j, Index n) FASTCAST_INLINE_LAMBDA {
      change += xsimd::abs(load_first(y + lag + j, n) - load_first(y + j, n));
    });
    const double scale =
        xsimd::reduce_add(change) / larger(1, lookback - lag) +
        (plan.of_spread * spread + plan.of_level * (level < 0 ? -level : level) + plan.least);
    const double inverse = 1 / scale;
    own[0] = scale, own[1] = spread, own[2] = level;
    if (!response.columns) {
      along_row(lookback, [&](Index j, Index n) FASTCAST_INLINE_LAMBDA {
        store_first(y + j, n, load_first(y + j, n) * inverse);
      });
      continue;
    }
    remove_level(r, response.columns, lookback, plan.level_rows);
    const double prior = plan.gain_prior * lookback;
    const double gain = (dot(y, r, lookback) + prior * spread) / (dot(r, r, lookback) + prior);
    along_row(lookback, [&](Index j, Index n) FASTCAST_INLINE_LAMBDA {
      const Doubles followed = load_first(r + j, n) * gain;
      store_first(y + j, n, (load_first(y + j, n) - followed) * inverse);
      store_first(r + j, n, followed * inverse);
    });
    along_row(steps, [&](Index j, Index n) FASTCAST_INLINE_LAMBDA {
      const Doubles followed = load_first(r + lookback + j, n) * gain;
      store_first(own + 2 + j, n, level + followed);
      store_first(r + lookback + j, n, followed * inverse);
    });
  }
}

}  // namespace
}  // namespace fastcast
