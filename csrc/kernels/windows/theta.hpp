// The Theta method in lane form, where a vector spans windows. fastcast/plans/theta.py has the
// method. Rows are counted back from the origin, so a lane never depends on its neighbours.
#pragma once

#include "kernels/windows/statistics.hpp"

namespace fastcast {
namespace {

FASTCAST_INLINE Doubles if_present(Doubles value, Doubles result) {
  return xsimd::select(value == value, result, Doubles(0.0));
}

inline Index theta_workspace(const ThetaPlan& plan, Index horizon) {
  return (plan.span + 4 * plan.season + 3 * plan.alpha_count + 2 * horizon) * kLanes<double>;
}

class ThetaLanes {
 public:
  // `y` holds `rows` vectors, oldest first, with NaN where a value is missing.
  ThetaLanes(const ThetaPlan& plan, const Doubles* y, Index rows, bool multiplicative,
             Doubles* space)
      : plan_(plan), y_(y), rows_(rows), multiplicative_(multiplicative), index_(space) {
    seasonal_indices();
  }

  // Adds `share` of the forecast and of its standard deviation.
  void add_forecast(Index horizon, Doubles share, Doubles* mean, Doubles* deviation) const {
    const Doubles drift = plan_.drift_share * slope();
    Doubles *level = index_ + 4 * plan_.season, *total = level + plan_.alpha_count;
    Doubles* recent = total + plan_.alpha_count;
    for (Index a = 0; a < 3 * plan_.alpha_count; ++a) level[a] = 0.0;
    Doubles seen(0.0), recent_count(0.0);
    each_adjusted([&](Index, Doubles x) FASTCAST_INLINE_LAMBDA {
      // Until it has seen 1 / alpha values, a level is their plain mean.
      const Doubles least_gain = 1.0 / (seen + 1.0), step = if_present(x, drift);
      const Doubles scored = xsimd::select(seen > 0.0, if_present(x, 1.0), Doubles(0.0));
      const Doubles fade = 1.0 - scored * (1 - plan_.variance_fade);
      for (Index a = 0; a < plan_.alpha_count; ++a) {
        const Doubles error = if_present(x, x - level[a] - drift), square = scored * error * error;
        level[a] += xsimd::max(least_gain, Doubles(plan_.alphas[a])) * error + step;
        total[a] += square;
        recent[a] = recent[a] * fade + square;
      }
      seen += if_present(x, 1.0);
      recent_count = recent_count * fade + scored;
    });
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
  Index first_slot() const { return (plan_.season - rows_ % plan_.season) % plan_.season; }

  template <class Body>
  FASTCAST_INLINE void each_adjusted(Body body) const {
    for (Index t = 0, slot = first_slot(); t < rows_; ++t) {
      body(t, multiplicative_ ? y_[t] / (1.0 + index_[slot]) : y_[t] - index_[slot]);
      if (++slot == plan_.season) slot = 0;
    }
  }

  Doubles slope() const {
    Doubles n(0.0), times(0.0), squares(0.0), values(0.0), products(0.0);
    each_adjusted([&](Index t, Doubles x) FASTCAST_INLINE_LAMBDA {
      const Doubles time = if_present(x, static_cast<double>(t - rows_)), value = if_present(x, x);
      n += if_present(x, 1.0);
      times += time;
      squares += time * time;
      values += value;
      products += time * value;
    });
    const Doubles result = (n * products - times * values) / (n * squares - times * times);
    return xsimd::select(n > 1.0, result, Doubles(0.0));
  }

  // Weighted means of each slot's departures from a centred moving average, shrunk by their noise.
  void seasonal_indices() {
    const Index m = plan_.season, half = m / 2;
    Doubles *weights = index_ + m, *squares = weights + m, *weight_squares = squares + m;
    for (Index j = 0; j < 4 * m; ++j) index_[j] = 0.0;
    if (m == 1) return;
    // The moving average is the mean of two runs of m rows, which for an odd m coincide.
    PresentMean runs;
    const auto move = [&](Index row, double sign) FASTCAST_INLINE_LAMBDA {
      if (row < 0 || row >= rows_) return;
      runs.sum += sign * if_present(y_[row], y_[row]);
      runs.count += if_present(y_[row], sign);
    };
    for (Index t = -m, slot = first_slot(); t < rows_; ++t) {
      move(t + half, 1), move(t + half - m, -1);
      move(t - half + m - 1, 1), move(t - half - 1, -1);
      if (t < 0) continue;
      const Doubles trend = runs.sum / runs.count;
      const Doubles departure = multiplicative_ ? y_[t] / trend - 1.0 : y_[t] - trend;
      const auto usable = (runs.count >= 2.0 * plan_.fewest_averaged) & (departure == departure);
      const Doubles d = xsimd::select(usable, departure, Doubles(0.0));
      const Doubles w = xsimd::select(usable, Doubles(1.0), Doubles(0.0));
      const double fade = plan_.season_fade;
      weights[slot] = weights[slot] * fade + w;
      weight_squares[slot] = weight_squares[slot] * (fade * fade) + w;
      index_[slot] = index_[slot] * fade + d;
      squares[slot] = squares[slot] * fade + d * d;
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
  Doubles* index_;
};

// `mean` and `deviation` are (windows, horizon).
inline void theta_forecast(const ThetaPlan& plan, const PanelWindows& w, double* mean,
                           double* deviation, double* workspace) {
  constexpr Index lanes = kLanes<double>;
  Doubles *const y = reinterpret_cast<Doubles*>(workspace), *const results = y + plan.span;
  Doubles* const space = results + 2 * w.horizon;
  for (Index first = 0; first < w.steps.rows; first += lanes) {
    const Index count = smaller(lanes, w.steps.rows - first);
    Index rows = 0;
    for (Index i = first; i < first + count; ++i) {
      rows = larger(rows, smaller(plan.span, w.origins[i] - w.starts[i]));
    }
    for (Index lane = 0; lane < lanes; ++lane) {
      const Index window = first + smaller(lane, count - 1), oldest = w.origins[window] - rows;
      const Readable source = readable(w, window, -1);
      for (Index t = 0; t < rows; ++t) workspace[t * lanes + lane] = source.at(oldest + t);
    }
    Doubles share(plan.season > 1 ? plan.multiplicative_share : 0.0);
    for (Index t = 0; t < rows; ++t) share = xsimd::select(y[t] <= 0.0, Doubles(0.0), share);
    for (Index h = 0; h < 2 * w.horizon; ++h) results[h] = 0.0;
    for (Index multiplicative = 0; multiplicative <= xsimd::any(share > 0.0); ++multiplicative) {
      ThetaLanes(plan, y, rows, multiplicative, space)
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
