// Statistics of evenly spaced rows around each origin, with missing values left out.
#pragma once

#include <limits>

#include "kernels/layout.hpp"
#include "kernels/windows/lanes.hpp"

namespace fastcast {
namespace {

template <Statistic Kind>
using StatisticTag = std::integral_constant<Statistic, Kind>;

// Calls body with the kind of term that a mean-like statistic sums, as a constant.
template <class Body>
FASTCAST_INLINE auto with_term(Statistic statistic, Body body) {
  if (statistic == Statistic::change) return body(StatisticTag<Statistic::change>{});
  if (statistic == Statistic::zeros) return body(StatisticTag<Statistic::zeros>{});
  return body(StatisticTag<Statistic::mean>{});
}

// Each row's term. read(lag) gives a vector of values.
template <Statistic Kind, class Read>
FASTCAST_INLINE Doubles term_of(StatisticTag<Kind>, Index lag, Read read) {
  const Doubles value = read(0);
  if constexpr (Kind == Statistic::change) return xsimd::abs(value - read(lag));
  if constexpr (Kind == Statistic::zeros) {
    return xsimd::select(value == 0.0, Doubles(1.0), value - value);
  }
  return value;
}

// What one sample may read of one channel: `values` from `begin` up to `end`.
struct Readable {
  const double* values;
  Index begin, end;

  FASTCAST_INLINE double at(Index row) const {
    return static_cast<std::size_t>(row - begin) < static_cast<std::size_t>(end - begin)
               ? values[row]
               : kMissing;
  }
};

// The lanes from `row` on, with NaN outside the series.
FASTCAST_INLINE Doubles lanes_at(Readable own, Index row) {
  if (row >= own.begin && row + kLanes<double> <= own.end) return load(own.values + row);
  return from_lanes<double>([&](Index i) FASTCAST_INLINE_LAMBDA { return own.at(row + i); });
}

// Only known covariates can be read from the origin on, so no statistic can see the future.
FASTCAST_INLINE Readable readable(const PanelWindows& w, Index window, Index channel) {
  const Index own = channel < 0 ? w.targets[window] : channel;
  return {w.values.data + own * w.values.row_step, w.starts[window],
          w.origins[window] + (own < w.past_channels ? 0 : w.horizon)};
}

FASTCAST_INLINE Index anchor_row(Index origin, Index step, Index period) {
  if (period <= 1) return origin + period * step;
  return origin - period + (step < period ? step : step % period);
}

// Row form, for many rows: a vector spans the rows of one sample.
template <class Kind>
FASTCAST_INLINE double long_statistic(Kind kind, const Summary& s, Readable own, Index newest) {
  constexpr Index lanes = kLanes<double>;
  const Index end = own.end;
  const Index oldest = own.begin + (kind() == Statistic::change ? s.lag : 0);
  const Index skipped = newest < end ? 0 : (newest - end) / s.stride + 1;
  newest -= skipped * s.stride;
  const Index room = s.stride == 1 ? newest - oldest : (newest - oldest) / s.stride;
  const Index count = newest < oldest ? 0 : smaller(s.count - skipped, room + 1);
  // Two means, so that neither waits for its own last sum.
  PresentMean mean, other;
  if (s.stride == 1) {
    const double* from = own.values + newest + 1 - count;
    const auto term = [&](Index at, Index n) FASTCAST_INLINE_LAMBDA {
      return term_of(kind, s.lag, [&](Index lag) FASTCAST_INLINE_LAMBDA {
        return load_first(from + at - lag, n);
      });
    };
    Index done = 0;
    for (; done + 2 * lanes <= count; done += 2 * lanes) {
      mean.add(term(done, lanes));
      other.add(term(done + lanes, lanes));
    }
    for (; done < count; done += lanes) {
      const auto is_inside = lane_numbers() < static_cast<double>(count - done);
      mean.add(xsimd::select(is_inside, term(done, count - done), Doubles(kMissing)));
    }
  } else {
    for (Index done = 0; done < count; done += lanes) {
      mean.add(term_of(kind, s.lag, [&](Index lag) FASTCAST_INLINE_LAMBDA {
        return from_lanes<double>([&](Index i) FASTCAST_INLINE_LAMBDA {
          return done + i < count ? own.values[newest - lag - (done + i) * s.stride] : kMissing;
        });
      }));
    }
  }
  const double present = xsimd::reduce_add(mean.count + other.count);
  if (s.statistic == Statistic::present) return present / s.count;
  return xsimd::reduce_add(mean.sum + other.sum) / present;
}

// A tile of samples, in lane form: a vector spans samples.
class SampleTile {
 public:
  SampleTile(const PanelWindows& w, Index first, Index count) : w_(w), count_(count) {
    Index window = first / w.steps.columns, column = first % w.steps.columns;
    for (Index i = 0; i < count; ++i) {
      window_[i] = window;
      step_[i] = w.steps.data[window * w.steps.row_step + column * w.steps.column_step];
      if (++column == w.steps.columns) column = 0, ++window;
    }
  }

  Index window(Index i) const { return window_[i]; }

  // Writes kSampleTile values, of which those past the tile's count mean nothing.
  void statistic(const Summary& summary, double* out) {
    const Summary s = summary;
    locate(s);
    if (s.statistic >= Statistic::median) return order_statistic(s, out);
    with_term(s.statistic, [&](auto kind) FASTCAST_INLINE_LAMBDA {
      if (s.count <= kMostSorted || (s.stride > 1 && s.count <= kMostInLanes)) {
        return short_statistic(kind, s, out);
      }
      for (Index i = 0; i < count_; ++i) {
        out[i] = long_statistic(kind, s, source_[i], anchor_[i] + s.offset);
      }
    });
    if (s.statistic != Statistic::contrast) return;
    for (Index i = 0; i < count_; ++i) {
      out[i] = source_[i].at(w_.origins[window_[i]] + step_[i]) - out[i];
    }
  }

 private:
  static constexpr Index lanes = kLanes<double>, kMostInLanes = 32;

  // A vector's samples can all read their rows at the shifts from `least` to `most`.
  struct Reach {
    Index least, most;
    // Whether those rows are consecutive, as they mostly are for the steps of a forecast.
    bool is_run;
  };

  // Neighbouring summaries often differ only in their offset or their statistic.
  void locate(const Summary& s) {
    if (s.channel == channel_ && s.period == period_) return;
    channel_ = s.channel, period_ = s.period;
    for (Index first = 0; first < count_; first += lanes) {
      Reach reach{std::numeric_limits<Index>::min(), std::numeric_limits<Index>::max(), true};
      for (Index i = first; i < first + lanes; ++i) {
        const Index own = smaller(i, count_ - 1);
        source_[i] = readable(w_, window_[own], s.channel);
        anchor_[i] = anchor_row(w_.origins[window_[own]], step_[own], s.period);
        reach.least = larger(reach.least, source_[i].begin - anchor_[i]);
        reach.most = smaller(reach.most, source_[i].end - 1 - anchor_[i]);
        reach.is_run &= window_[own] == window_[first] && anchor_[i] == anchor_[first] + i - first;
      }
      reach_[first / lanes] = reach;
    }
  }

  // For each vector of samples, stores reduce(read), where read(j, lag) gives the summary's row j.
  template <class Reduce>
  FASTCAST_INLINE void each_vector(const Summary& s, Index lag, double* out, Reduce reduce) const {
    const Index oldest = s.offset - (s.count - 1) * s.stride - lag;
    for (Index i = 0; i < count_; i += lanes) {
      const Reach reach = reach_[i / lanes];
      if (reach.least <= oldest && s.offset <= reach.most) {
        const double* newest[lanes];
        for (Index k = 0; k < lanes; ++k)
          newest[k] = source_[i + k].values + (anchor_[i + k] + s.offset);
        const auto run = [&](Index j, Index back = 0) FASTCAST_INLINE_LAMBDA {
          return load(newest[0] - j * s.stride - back);
        };
        const auto scattered = [&](Index j, Index back = 0) FASTCAST_INLINE_LAMBDA {
          return from_lanes<double>(
              [&](Index k) FASTCAST_INLINE_LAMBDA { return newest[k][-j * s.stride - back]; });
        };
        store(out + i, reach.is_run ? reduce(run) : reduce(scattered));
        continue;
      }
      store(out + i, reduce([&](Index j, Index back = 0) FASTCAST_INLINE_LAMBDA {
              const Index shift = s.offset - j * s.stride - back;
              if (reach.is_run && reach.least <= shift && shift <= reach.most) {
                return load(source_[i].values + anchor_[i] + shift);
              }
              if (reach.is_run && shift + lanes <= reach.least) return Doubles(kMissing);
              return from_lanes<double>([&](Index k) FASTCAST_INLINE_LAMBDA {
                return source_[i + k].at(anchor_[i + k] + shift);
              });
            }));
    }
  }

  template <class Kind>
  FASTCAST_INLINE void short_statistic(Kind kind, const Summary& s, double* out) const {
    if (s.count == 1 && s.statistic == Statistic::mean) {
      return each_vector(s, 0, out, [](auto read) FASTCAST_INLINE_LAMBDA { return read(0); });
    }
    const Index lag = kind() == Statistic::change ? s.lag : 0;
    each_vector(s, lag, out, [&](auto read) FASTCAST_INLINE_LAMBDA {
      PresentMean mean;
      for (Index j = 0; j < s.count; ++j) {
        mean.add(
            term_of(kind, lag, [&](Index back) FASTCAST_INLINE_LAMBDA { return read(j, back); }));
      }
      if (s.statistic == Statistic::present) return mean.count / static_cast<double>(s.count);
      return mean.sum / mean.count;
    });
  }

  void order_statistic(const Summary& s, double* out) const {
    if (s.statistic == Statistic::median) {
      return each_vector(
          s, 0, out, [&](auto read) FASTCAST_INLINE_LAMBDA { return median_of(s.count, read); });
    }
    const double sign = s.statistic == Statistic::low ? 1 : -1;
    each_vector(s, 0, out, [&](auto read) FASTCAST_INLINE_LAMBDA {
      Doubles least(kInfinity);
      for (Index j = 0; j < s.count; ++j) {
        const Doubles value = sign * read(j);
        least = xsimd::select(value < least, value, least);
      }
      return xsimd::select(least < kInfinity, sign * least, Doubles(kMissing));
    });
  }

  const PanelWindows& w_;
  Index count_, window_[kSampleTile], step_[kSampleTile], anchor_[kSampleTile];
  Readable source_[kSampleTile];
  Reach reach_[kSampleTile / lanes];
  Index channel_ = 0, period_ = -1;
};

FASTCAST_INLINE bool are_same(const Summary& a, const Summary& b) {
  return a.count == b.count && a.statistic == b.statistic && a.channel == b.channel &&
         a.period == b.period && a.offset == b.offset && a.stride == b.stride && a.lag == b.lag;
}

// Gives each summary a column of kSampleTile values. Tables often list a long one twice.
inline void take_all(SampleTile& tile, const Summary* summaries, Index count, double* columns) {
  for (Index k = 0; k < count; ++k) {
    Index first = summaries[k].count > kMostSorted ? 0 : k;
    while (!are_same(summaries[first], summaries[k])) ++first;
    double* const to = columns + k * kSampleTile;
    if (first == k) tile.statistic(summaries[k], to);
    for (Index i = 0; first < k && i < kSampleTile; ++i) to[i] = columns[first * kSampleTile + i];
  }
}

// Fills `out`, which is (samples, summaries). NaN where no value is present.
inline void window_statistics(const PanelWindows& w, const Summary* summaries, Index count,
                              double* out, double* workspace) {
  const Index samples = w.steps.rows * w.steps.columns;
  for (Index first = 0; first < samples; first += kSampleTile) {
    const Index rows = smaller(kSampleTile, samples - first);
    SampleTile tile(w, first, rows);
    take_all(tile, summaries, count, workspace);
    copy_block<double>({workspace, rows, count, 1, kSampleTile}, out + first * count, count);
  }
}

// The same in each window's own units, and each sample's reference value.
inline void scaled_statistics(const PanelWindows& w, const Summary* summaries, Index count,
                              const WindowScaling& scaling, float* out, double* references,
                              double* workspace) {
  const Index samples = w.steps.rows * w.steps.columns;
  double* const by_row = workspace + count * kSampleTile;
  const Doubles limit(scaling.limit);
  for (Index first = 0; first < samples; first += kSampleTile) {
    const Index rows = smaller(kSampleTile, samples - first);
    SampleTile tile(w, first, rows);
    take_all(tile, summaries, count, workspace);
    for (Index i = 0; i < rows; ++i) {
      const double level = scaling.center[tile.window(i) * count];
      references[first + i] = workspace[i] == workspace[i] ? workspace[i] : level;
      workspace[i] = level;
    }
    for (Index k = 0; k < scaling.relative; ++k) {
      double* column = workspace + k * kSampleTile;
      for (Index i = 0; i < rows; ++i) column[i] -= references[first + i];
    }
    map_block<double>(
        {workspace, rows, count, 1, kSampleTile}, by_row, count,
        [&](Index i, Index k, Doubles value) FASTCAST_INLINE_LAMBDA {
          const Index at = tile.window(i) * count + k, n = count - k;
          if (k + kLanes<double> > scaling.relative) {
            const auto is_relative = lane_numbers() < static_cast<double>(scaling.relative - k);
            value = xsimd::select(is_relative, value, value - load_first(scaling.center + at, n));
          }
          const Doubles z = value * load_first(scaling.gain + at, n);
          return xsimd::min(xsimd::max(xsimd::select(z == z, z, Doubles(0.0)), -limit), limit);
        });
    for (Index at = 0; at < rows * count; ++at) {
      out[first * count + at] = static_cast<float>(by_row[at]);
    }
  }
}

}  // namespace
}  // namespace fastcast
