// Statistics of evenly spaced rows around each origin, with missing values left out.
#pragma once

#include <limits>

#include "kernels/layout.hpp"
#include "kernels/windows/views.hpp"

namespace fastcast {
namespace {

constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

using Doubles = Vector<double>;

// The mean of the values that are not NaN, lane by lane or over all lanes.
struct PresentMean {
  Doubles sum{0.0}, count{0.0};

  FASTCAST_INLINE void add(Doubles value) {
    const auto present = value == value;
    sum += xsimd::select(present, value, Doubles(0.0));
    count += xsimd::select(present, Doubles(1.0), Doubles(0.0));
  }
};

// Each row's term of a mean-like statistic. read(lag) gives a vector of values.
template <class Read>
FASTCAST_INLINE Doubles term_of(const Summary& summary, Read read) {
  const Doubles value = read(0);
  switch (summary.statistic) {
    case Statistic::change:
      return xsimd::abs(value - read(summary.lag));
    case Statistic::zeros:
      return xsimd::select(value == 0.0, Doubles(1.0), value - value);
    default:
      return value;
  }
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
inline double long_statistic(const Summary& s, Readable own, Index newest) {
  constexpr Index lanes = kLanes<double>;
  const Index end = own.end;
  const Index oldest = own.begin + (s.statistic == Statistic::change ? s.lag : 0);
  const Index skipped = newest < end ? 0 : (newest - end) / s.stride + 1;
  newest -= skipped * s.stride;
  const Index room = s.stride == 1 ? newest - oldest : (newest - oldest) / s.stride;
  const Index count = newest < oldest ? 0 : smaller(s.count - skipped, room + 1);
  PresentMean mean;
  Index done = 0;
  for (; s.stride == 1 && done + lanes <= count; done += lanes) {
    const Index row = newest - done - (lanes - 1);
    mean.add(
        term_of(s, [&](Index lag) FASTCAST_INLINE_LAMBDA { return load(own.values + row - lag); }));
  }
  for (; done < count; done += lanes) {
    mean.add(term_of(s, [&](Index lag) FASTCAST_INLINE_LAMBDA {
      const double* from = own.values + newest - lag;
      alignas(64) double values[lanes];
      for (Index i = 0; i < lanes; ++i) {
        values[i] = done + i < count ? from[-(done + i) * s.stride] : kMissing;
      }
      return load(values);
    }));
  }
  const double present = xsimd::reduce_add(mean.count);
  if (s.statistic == Statistic::present) return present / s.count;
  return xsimd::reduce_add(mean.sum) / present;
}

// Sorts each lane by odd-even transposition.
template <class T>
FASTCAST_INLINE void sort_lanes(Vector<T>* values, Index count) {
  for (Index pass = 0; pass < count; ++pass) {
    for (Index i = pass & 1; i + 1 < count; i += 2) {
      const Vector<T> low = xsimd::min(values[i], values[i + 1]);
      values[i + 1] = xsimd::max(values[i], values[i + 1]);
      values[i] = low;
    }
  }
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
  void statistic(const Summary& s, double* out) {
    locate(s);
    if (s.count > kMostSorted || s.statistic == Statistic::change) {
      for (Index i = 0; i < count_; ++i) {
        out[i] = long_statistic(s, source_[i], anchor_[i] + s.offset);
      }
    } else {
      gather(s);
      for (Index i = 0; i < count_; i += kLanes<double>) store(out + i, short_statistic(s, i));
    }
    if (s.statistic != Statistic::contrast) return;
    for (Index i = 0; i < count_; ++i) {
      out[i] = source_[i].at(w_.origins[window_[i]] + step_[i]) - out[i];
    }
  }

 private:
  // Neighbouring summaries often differ only in their offset or their statistic.
  void locate(const Summary& s) {
    if (s.channel == held_.channel && s.period == held_.period) return;
    for (Index i = 0; i < count_; ++i) {
      source_[i] = readable(w_, window_[i], s.channel);
      anchor_[i] = anchor_row(w_.origins[window_[i]], step_[i], s.period);
    }
    for (Index i = 0; i < count_; i += lanes) {
      bool is_run = i + lanes <= count_ && window_[i] == window_[i + lanes - 1];
      for (Index j = 1; is_run && j < lanes; ++j) is_run = anchor_[i + j] == anchor_[i] + j;
      is_run_[i / lanes] = is_run;
    }
    held_ = s;
    held_.count = 0;
  }

  void gather(const Summary& s) {
    if (s.offset == held_.offset && s.count == held_.count && s.stride == held_.stride) return;
    for (Index j = 0; j < s.count; ++j) {
      const Index shift = s.offset - j * s.stride;
      for (Index i = 0; i < count_; i += lanes) {
        const Index row = anchor_[i] + shift;
        if (is_run_[i / lanes] && row >= source_[i].begin && row + lanes <= source_[i].end) {
          store(values_[j] + i, load(source_[i].values + row));
          continue;
        }
        for (Index k = i; k < smaller(i + lanes, count_); ++k) {
          values_[j][k] = source_[k].at(anchor_[k] + shift);
        }
      }
      for (Index i = count_; i < kSampleTile; ++i) values_[j][i] = 0;
    }
    held_ = s;
  }

  FASTCAST_INLINE Doubles short_statistic(const Summary& s, Index i) const {
    if (s.count == 1 && s.statistic == Statistic::mean) return load(values_[0] + i);
    PresentMean mean;
    for (Index j = 0; j < s.count; ++j) {
      mean.add(term_of(s, [&](Index) FASTCAST_INLINE_LAMBDA { return load(values_[j] + i); }));
    }
    if (s.statistic == Statistic::present) return mean.count / static_cast<double>(s.count);
    if (s.statistic < Statistic::median) return mean.sum / mean.count;
    // Missing values sort to the end, and the ranks count only those that are present.
    Doubles sorted[kMostSorted];
    for (Index j = 0; j < s.count; ++j) {
      const Doubles value = load(values_[j] + i);
      sorted[j] = xsimd::select(value == value, value, Doubles(kInfinity));
    }
    sort_lanes(sorted, s.count);
    const double share = s.statistic == Statistic::low    ? 0
                         : s.statistic == Statistic::high ? 1
                                                          : .5;
    const Doubles rank = (mean.count - 1.0) * share;
    Doubles below(kMissing), above(kMissing);
    for (Index j = 0; j < s.count; ++j) {
      const Doubles distance = Doubles(static_cast<double>(j)) - rank;
      below = xsimd::select(xsimd::abs(distance + 0.25) < 0.5, sorted[j], below);
      above = xsimd::select(xsimd::abs(distance - 0.25) < 0.5, sorted[j], above);
    }
    return xsimd::select(mean.count > 0.0, (below + above) * 0.5, Doubles(kMissing));
  }

  static constexpr Index lanes = kLanes<double>;

  const PanelWindows& w_;
  Index count_, window_[kSampleTile], step_[kSampleTile], anchor_[kSampleTile];
  Readable source_[kSampleTile];
  // Whether a vector's samples read consecutive rows, as the steps of a forecast mostly do.
  bool is_run_[kSampleTile / lanes];
  Summary held_{Statistic::mean, 0, -1, 0, 0, 0, 0};
  alignas(64) double values_[kMostSorted][kSampleTile];
};

// Fills `out`, which is (samples, summaries). NaN where no value is present.
inline void window_statistics(const PanelWindows& w, const Summary* summaries, Index count,
                              double* out, double* workspace) {
  const Index samples = w.steps.rows * w.steps.columns;
  for (Index first = 0; first < samples; first += kSampleTile) {
    const Index rows = smaller(kSampleTile, samples - first);
    SampleTile tile(w, first, rows);
    for (Index k = 0; k < count; ++k) tile.statistic(summaries[k], workspace + k * kSampleTile);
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
    for (Index k = 0; k < count; ++k) tile.statistic(summaries[k], workspace + k * kSampleTile);
    for (Index i = 0; i < rows; ++i) {
      const double level = scaling.center[tile.window(i) * count];
      references[first + i] = workspace[i] == workspace[i] ? workspace[i] : level;
      workspace[i] = level;
    }
    for (Index k = 0; k < scaling.relative; ++k) {
      double* column = workspace + k * kSampleTile;
      for (Index i = 0; i < rows; ++i) column[i] -= references[first + i];
    }
    copy_block<double>({workspace, rows, count, 1, kSampleTile}, by_row, count);
    for (Index i = 0; i < rows; ++i) {
      const Index at = tile.window(i) * count;
      double* row = by_row + i * count;
      for (Index k = scaling.relative; k < count; ++k) row[k] -= scaling.center[at + k];
      for (Index k = 0, n; (n = count - k) > 0; k += kLanes<double>) {
        const Doubles z = load_first(row + k, n) * load_first(scaling.gain + at + k, n);
        store_first(row + k, n, xsimd::clip(xsimd::select(z == z, z, Doubles(0.0)), -limit, limit));
      }
    }
    for (Index at = 0; at < rows * count; ++at) {
      out[first * count + at] = static_cast<float>(by_row[at]);
    }
  }
}

}  // namespace
}  // namespace fastcast
