// Operations on vectors in which any lane may be missing.
#pragma once

#include <limits>

#include "kernels/simd.hpp"
#include "kernels/windows/views.hpp"

namespace fastcast {
namespace {

constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

using Doubles = Vector<double>;

FASTCAST_INLINE Doubles if_present(Doubles value, Doubles result) {
  return result & xsimd::bitwise_cast(value == value);
}

// Calls body(j, n) for each vector of a row, where n of its values are left from j on.
template <class Body>
FASTCAST_INLINE void along_row(Index count, Body body) {
  Index j = 0;
  for (; j + kLanes<double> <= count; j += kLanes<double>) body(j, kLanes<double>);
  if (j < count) body(j, count - j);
}

// The mean of the values that are not NaN, lane by lane or over all lanes.
struct PresentMean {
  Doubles sum{0.0}, count{0.0};

  FASTCAST_INLINE void add(Doubles value) {
    sum += if_present(value, value);
    count += if_present(value, 1.0);
  }
};

FASTCAST_INLINE Doubles lane_numbers() {
  alignas(64) static constexpr double numbers[]{0, 1, 2, 3, 4, 5, 6, 7};
  return load(numbers);
}

// Sorts each lane by odd-even transposition.
template <int Count, class T>
FASTCAST_INLINE void sort_lanes(Vector<T>* values) {
  FASTCAST_UNROLL
  for (int pass = 0; pass < Count; ++pass) {
    FASTCAST_UNROLL
    for (int i = pass & 1; i < Count - 1; i += 2) {
      const Vector<T> low = xsimd::min(values[i], values[i + 1]);
      values[i + 1] = xsimd::max(values[i], values[i + 1]);
      values[i] = low;
    }
  }
}

// The median of each lane of read(0) to read(count - 1), without its missing values.
template <class Read>
FASTCAST_INLINE Doubles median_of(Index count, Read read) {
  // Missing values go to either end in turn, which keeps the median in the middle.
  Doubles sorted[kMostSorted], filler(kInfinity);
  FASTCAST_UNROLL
  for (Index j = 0; j < kMostSorted; ++j) {
    const Doubles value = j < count ? read(j) : Doubles(kMissing);
    sorted[j] = xsimd::select(value == value, value, filler);
    filler = xsimd::select(value == value, filler, -filler);
  }
  sort_lanes<kMostSorted>(sorted);
  const Doubles below = sorted[kMostSorted / 2 - 1], above = sorted[kMostSorted / 2];
  return xsimd::select(filler < 0.0, below, (below + above) * 0.5);
}

}  // namespace
}  // namespace fastcast
