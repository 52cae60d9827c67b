// One pass over each series, for the numbers that tell whether it may hold a fault.
#pragma once

#include "kernels/windows/statistics.hpp"

namespace fastcast {
namespace {

FASTCAST_INLINE Doubles one_if(Doubles::batch_bool_type mask) {
  return xsimd::select(mask, Doubles(1.0), Doubles(0.0));
}

inline SeriesProfile profile_of(Readable own, Index season) {
  Doubles low(kInfinity), high(-kInfinity), largest(0.0), total(0.0), moves(0.0), flats(0.0);
  Doubles stretches(0.0);
  for (Index row = own.begin; row < own.end; row += kLanes<double>) {
    const Doubles value = lanes_at(own, row), change = value - lanes_at(own, row - 1);
    Doubles size = xsimd::abs(change);
    if (season > 1 && row + kLanes<double> > own.begin + season + 1) {
      const Doubles earlier = lanes_at(own, row - season) - lanes_at(own, row - season - 1);
      const Doubles surprise = xsimd::abs(change - earlier);
      size = xsimd::select(surprise < size, surprise, size);
    }
    low = xsimd::select(value < low, value, low);
    high = xsimd::select(value > high, value, high);
    largest = xsimd::select(size > largest, size, largest);
    total += xsimd::select(size == size, size, Doubles(0.0));
    moves += one_if(xsimd::abs(change) > 0.0);
    flats += one_if(change == 0.0);
    stretches += one_if((value == value) & ~(change == change));
  }
  SeriesProfile p{xsimd::reduce_min(low),
                  xsimd::reduce_max(high),
                  xsimd::reduce_max(largest),
                  xsimd::reduce_add(total),
                  xsimd::reduce_add(moves),
                  xsimd::reduce_add(stretches),
                  0.0,
                  0.0};
  if (p.low <= 0 || xsimd::reduce_add(flats) > 0) {
    double run = 0;
    for (Index row = own.begin; row < own.end; ++row) {
      run = own.values[row] == own.at(row - 1) ? run + 1 : 0;
      p.most_repeats = run > p.most_repeats ? run : p.most_repeats;
      p.lowest += p.low <= 0 && own.values[row] == p.low;
    }
  }
  return p;
}

void series_profiles(const double* values, const Index* bounds, Index count, Index season,
                     SeriesProfile* out) {
  for (Index i = 0; i < count; ++i) out[i] = profile_of({values, bounds[i], bounds[i + 1]}, season);
}

}  // namespace
}  // namespace fastcast
