// The Theta method in lane form, where a vector spans windows. fastcast/plans/theta.py has the
// method. Rows are counted back from the origin, so a lane never depends on its neighbours.
#pragma once

#include "kernels/windows/statistics.hpp"

namespace fastcast {
namespace {

// What a running mean gains as one value enters it and another leaves.
FASTCAST_INLINE PresentMean exchange(Doubles in, Doubles out) {
  return {if_present(in, in) - if_present(out, out), if_present(in, 1.0) - if_present(out, 1.0)};
}

// The centred moving average over a season, or NaN where too few of its rows have a value. It is
// the mean of two runs of m rows, which for an odd m coincide.
inline void moving_average(const ThetaPlan& plan, const Doubles* y, Index rows, Doubles* out) {
  const Index m = plan.season, half = m / 2;
  const auto at = [&](Index row) FASTCAST_INLINE_LAMBDA {
    return row < 0 || row >= rows ? Doubles(kMissing) : y[row];
  };
  const Doubles fewest(2.0 * plan.fewest_averaged);
  PresentMean runs;
  for (Index t = -m; t < rows; ++t) {
    // The changes are summed first, so that a row waits for only one sum of the row before.
    const PresentMean one = exchange(at(t + half), at(t + half - m));
    const PresentMean other = exchange(at(t - half + m - 1), at(t - half - 1));
    runs.sum += one.sum + other.sum;
    runs.count += one.count + other.count;
    if (t >= 0)
      out[t] = xsimd::select(runs.count >= fewest, runs.sum / runs.count, Doubles(kMissing));
  }
}

inline Index theta_workspace(const ThetaPlan& plan, Index horizon) {
  return (3 * plan.span + 4 * plan.season + 3 * plan.alpha_count + 2 * horizon) * kLanes<double>;
}

class ThetaLanes {
 public:
  // `y` holds `rows` vectors, oldest first, with NaN where a value is missing.
  ThetaLanes(const ThetaPlan& plan, const Doubles* y, const Doubles* trend, Index rows,
             bool multiplicative, Doubles* space)
      : plan_(plan),
        y_(y),
        rows_(rows),
        multiplicative_(multiplicative),
        adjusted_(space),
        index_(space + rows) {
    seasonal_indices(trend);
    adjust();
  }

  // Adds `share` of the forecast and of its standard deviation.
  void add_forecast(Index horizon, Doubles share, Doubles* mean, Doubles* deviation) const {
    const Doubles drift = plan_.drift_share * slope();
    Doubles *level = index_ + 4 * plan_.season, *total = level + plan_.alpha_count;
    Doubles* recent = total + plan_.alpha_count;
    for (Index a = 0; a < plan_.alpha_count; ++a) total[a] = recent[a] = 0.0;
    Doubles seen(0.0), recent_count(0.0);
    // The first value then has no error.
    const Doubles start = first_present() - drift;
    for (Index a = 0; a < plan_.alpha_count; ++a) level[a] = start;
    for (Index first = 0; first < rows_; first += kChunk) {
      Row rows[kChunk];
      const Index count = smaller(kChunk, rows_ - first);
      for (Index t = 0; t < count; ++t) {
        const Doubles x = adjusted_[first + t], present = if_present(x, 1.0);
        const Doubles scored = xsimd::select(seen > 0.0, present, Doubles(0.0));
        const Doubles fade = 1.0 - scored * (1 - plan_.variance_fade);
        // Until it has seen 1 / alpha values, a level is their plain mean.
        rows[t] = {if_present(x, x - drift), present, if_present(x, drift), 1.0 / (seen + 1.0),
                   fade};
        seen += present;
        recent_count = xsimd::fma(recent_count, fade, scored);
      }
      for (Index a = 0; a < plan_.alpha_count; a += kAlphas) {
        with_constant<kAlphas>(plan_.alpha_count - a, [&](auto n) FASTCAST_INLINE_LAMBDA {
          smooth<n()>(rows, count, plan_.alphas + a, level + a, total + a, recent + a);
        });
      }
    }
    Doubles least(kInfinity), last(kMissing), variance(0.0), alpha(0.0);
    for (Index a = 0; a < plan_.alpha_count; ++a) {
      // Errors that differ only by rounding must not decide.
      const auto better = (total[a] < least * (1 - 1e-9)) & (seen > 0.0);
      least = xsimd::select(better, total[a], least);
      last = xsimd::select(better, level[a], last);
      variance =
          xsimd::select(better, recent[a] / xsimd::max(recent_count, Doubles(1.0)), variance);
      alpha = xsimd::select(better, Doubles(plan_.alphas[a]), alpha);
    }
    for (Index h = 0; h < horizon; ++h) {
      const Doubles index = index_[h % plan_.season], x = last + drift * (h + 1.0);
      const Doubles spread = xsimd::sqrt(variance * (1.0 + static_cast<double>(h) * alpha * alpha));
      const auto used = share > 0.0;
      const Doubles y = multiplicative_ ? x * (1.0 + index) : x + index;
      mean[h] += xsimd::select(used, share * y, Doubles(0.0));
      deviation[h] += xsimd::select(
          used, share * (multiplicative_ ? spread * (1.0 + index) : spread), Doubles(0.0));
    }
  }

 private:
  // So many rows are prepared at a time, and so many rates are smoothed in registers.
  static constexpr Index kChunk = 32;
  static constexpr int kAlphas = 3;

  // What a row tells each level. Where it has no value, it leaves them as they are.
  struct Row {
    Doubles undrifted, present, drift, least_gain, fade;
  };

  template <int Count>
  FASTCAST_INLINE static void smooth(const Row* rows, Index count, const double* alphas,
                                     Doubles* levels, Doubles* totals, Doubles* recents) {
    Doubles level[Count], total[Count], recent[Count];
    for (int a = 0; a < Count; ++a)
      level[a] = levels[a], total[a] = totals[a], recent[a] = recents[a];
    for (const Row* row = rows; row < rows + count; ++row) {
      FASTCAST_UNROLL
      for (int a = 0; a < Count; ++a) {
        const Doubles error = xsimd::fnma(row->present, level[a], row->undrifted);
        const Doubles gain = xsimd::max(row->least_gain, Doubles(alphas[a])),
                      square = error * error;
        level[a] = xsimd::fma(gain, error, level[a] + row->drift);
        total[a] += square;
        recent[a] = xsimd::fma(recent[a], row->fade, square);
      }
    }
    for (int a = 0; a < Count; ++a)
      levels[a] = level[a], totals[a] = total[a], recents[a] = recent[a];
  }

  Index first_slot() const { return (plan_.season - rows_ % plan_.season) % plan_.season; }

  // Zero in a lane that has no value.
  Doubles first_present() const {
    Doubles first(kMissing);
    for (Index t = 0; t < rows_ && xsimd::any(first != first); ++t) {
      first = xsimd::select(first == first, first, adjusted_[t]);
    }
    return if_present(first, first);
  }

  void adjust() {
    for (Index t = 0, slot = first_slot(); t < rows_; ++t) {
      adjusted_[t] = multiplicative_ ? y_[t] / (1.0 + index_[slot]) : y_[t] - index_[slot];
      if (++slot == plan_.season) slot = 0;
    }
  }

  Doubles slope() const {
    Doubles n(0.0), times(0.0), squares(0.0), values(0.0), products(0.0);
    Doubles back(static_cast<double>(-rows_));
    for (Index t = 0; t < rows_; ++t, back += 1.0) {
      const Doubles x = adjusted_[t], time = if_present(x, back), value = if_present(x, x);
      n += if_present(x, 1.0);
      times += time;
      squares = xsimd::fma(time, time, squares);
      values += value;
      products = xsimd::fma(time, value, products);
    }
    const Doubles result = (n * products - times * values) / (n * squares - times * times);
    return xsimd::select(n >= static_cast<double>(larger(2, plan_.fewest_sloped)), result,
                         Doubles(0.0));
  }

  // Weighted means of each slot's departures from a centred moving average, shrunk by their noise.
  void seasonal_indices(const Doubles* trend) {
    const Index m = plan_.season;
    Doubles *weights = index_ + m, *squares = weights + m, *weight_squares = squares + m;
    for (Index j = 0; j < 4 * m; ++j) index_[j] = 0.0;
    if (m == 1) return;
    const Doubles fade(plan_.season_fade);
    for (Index t = 0, slot = first_slot(); t < rows_; ++t) {
      const Doubles departure = multiplicative_ ? y_[t] / trend[t] - 1.0 : y_[t] - trend[t];
      const Doubles d = if_present(departure, departure);
      const Doubles w = if_present(departure, 1.0);
      weights[slot] = xsimd::fma(weights[slot], fade, w);
      weight_squares[slot] = xsimd::fma(weight_squares[slot], fade * fade, w);
      index_[slot] = xsimd::fma(index_[slot], fade, d);
      squares[slot] = xsimd::fma(squares[slot], fade, d * d);
      if (++slot == m) slot = 0;
    }
    Doubles residual(0.0), freedom(0.0), unreliability(0.0), center(0.0), signal(0.0);
    for (Index j = 0; j < m; ++j) {
      const Doubles inverse = xsimd::select(weights[j] > 0.0, 1.0 / weights[j], Doubles(0.0));
      residual += squares[j] - index_[j] * index_[j] * inverse;
      freedom += weights[j] - weight_squares[j] * inverse;
      unreliability += weight_squares[j] * inverse * inverse;
      index_[j] *= inverse;
      center += index_[j] / static_cast<double>(m);
    }
    for (Index j = 0; j < m; ++j) signal += (index_[j] - center) * (index_[j] - center);
    // Rounding can take the residual of a constant window below zero.
    residual = xsimd::max(residual, Doubles(0.0));
    const Doubles kept = 1.0 - plan_.shrinkage * residual / freedom * unreliability / signal;
    const auto seasonal = (freedom > 0.5) & (kept > 0.0);
    for (Index j = 0; j < m; ++j) {
      index_[j] = xsimd::select(seasonal, (index_[j] - center) * kept, Doubles(0.0));
      if (multiplicative_) index_[j] = xsimd::max(index_[j], Doubles(plan_.least_factor - 1));
    }
  }

  const ThetaPlan& plan_;
  const Doubles* y_;
  Index rows_;
  bool multiplicative_;
  Doubles *adjusted_, *index_;
};

// `mean` and `deviation` are (windows, horizon).
inline void theta_forecast(const ThetaPlan& plan, const PanelWindows& w, double* mean,
                           double* deviation, double* workspace) {
  constexpr Index lanes = kLanes<double>;
  Doubles *const y = reinterpret_cast<Doubles*>(workspace), *const results = y + plan.span;
  Doubles *const trend = results + 2 * w.horizon, *const space = trend + plan.span;
  for (Index first = 0; first < w.steps.rows; first += lanes) {
    const Index count = smaller(lanes, w.steps.rows - first);
    Index rows = 0;
    for (Index i = first; i < first + count; ++i) {
      rows = larger(rows, smaller(plan.span, w.origins[i] - w.starts[i]));
    }
    Readable source[lanes];
    for (Index lane = 0; lane < lanes; ++lane)
      source[lane] = readable(w, first + smaller(lane, count - 1), -1);
    for (Index t = 0; t < rows; t += lanes) {
      Doubles square[lanes];
      FASTCAST_UNROLL
      for (Index lane = 0; lane < lanes; ++lane) {
        square[lane] =
            lanes_at(source[lane], w.origins[first + smaller(lane, count - 1)] - rows + t);
      }
      transpose_square(square);
      for (Index k = 0; k < smaller(lanes, rows - t); ++k) y[t + k] = square[k];
    }
    if (plan.season > 1) moving_average(plan, y, rows, trend);
    Doubles share(plan.season > 1 ? plan.multiplicative_share : 0.0);
    Doubles::batch_bool_type is_not_positive(false);
    for (Index t = 0; t < rows; ++t) is_not_positive = is_not_positive | (y[t] <= 0.0);
    share = xsimd::select(is_not_positive, Doubles(0.0), share);
    for (Index h = 0; h < 2 * w.horizon; ++h) results[h] = 0.0;
    for (Index multiplicative = 0; multiplicative <= xsimd::any(share > 0.0); ++multiplicative) {
      ThetaLanes(plan, y, trend, rows, multiplicative, space)
          .add_forecast(w.horizon, multiplicative ? share : 1.0 - share, results,
                        results + w.horizon);
    }
    const double* by_step = workspace + plan.span * lanes;
    copy_block<double>({by_step, count, w.horizon, 1, lanes}, mean + first * w.horizon, w.horizon);
    copy_block<double>({by_step + w.horizon * lanes, count, w.horizon, 1, lanes},
                       deviation + first * w.horizon, w.horizon);
  }
}

}  // namespace
}  // namespace fastcast
