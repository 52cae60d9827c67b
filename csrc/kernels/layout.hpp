// Moving blocks between the caller's strides and the two layouts that kernels compute in: row
// form, where a vector spans the columns of one row, and lane form, where it spans rows.
#pragma once

#include "kernels/simd.hpp"

namespace fastcast {
namespace {

template <class T>
FASTCAST_INLINE Matrix<T> row_block(Matrix<T> m, Index first, Index most) {
  return {m.data + first * m.row_step, smaller(most, m.rows - first), m.columns, m.row_step,
          m.column_step};
}

template <class T>
FASTCAST_INLINE Matrix<T> transposed(Matrix<T> m) {
  return {m.data, m.columns, m.rows, m.column_step, m.row_step};
}

// Prefetches rows that will be needed soon. The hardware prefetcher idles while a kernel computes,
// and can follow only a few columns at once.
template <class T>
FASTCAST_INLINE void prefetch(const Matrix<T>& m, Index first, Index most) {
  const auto fetch = [](const T* start, Index count) {
    for (Index at = 0; at < count; at += 64 / sizeof(T)) FASTCAST_PREFETCH(start + at);
  };
  const Index rows = smaller(most, m.rows - first);
  if (rows <= 0) return;
  if (m.row_step == m.columns) {
    fetch(m.data + first * m.row_step, smaller(rows * m.columns, 8192 / sizeof(T)));
  } else if (m.row_step == 1 && m.columns > 8) {
    for (Index j = 0; j < m.columns; ++j) fetch(m.data + j * m.column_step + first, rows);
  }
}

#if XSIMD_WITH_AVX512F
// xsimd transposes 512-bit vectors through memory. Swapping off-diagonal blocks of doubling size
// stays in registers.
template <std::size_t Size = 1, class T, std::size_t... Lane>
FASTCAST_INLINE void swap_blocks(Vector<T>* square, std::index_sequence<Lane...> lanes) {
  using Bits = xsimd::as_unsigned_integer_t<T>;
  constexpr std::size_t n = sizeof...(Lane);
  static constexpr Bits upper[]{(Lane & Size ? n + Lane - Size : Lane)...};
  static constexpr Bits lower[]{(Lane & Size ? n + Lane : Lane + Size)...};
  const auto pick = [](Vector<T> a, const Bits* order, Vector<T> b) {
    if constexpr (sizeof(T) == 8) return _mm512_permutex2var_pd(a, _mm512_loadu_si512(order), b);
    if constexpr (sizeof(T) == 4) return _mm512_permutex2var_ps(a, _mm512_loadu_si512(order), b);
  };
  FASTCAST_UNROLL
  for (std::size_t i = 0; i < n; ++i) {
    if (i & Size) continue;
    const Vector<T> a = square[i], b = square[i + Size];
    if constexpr (Size * sizeof(T) == 8) {
      // Shuffles within 128 bits are the quickest.
      const __m512d x = xsimd::bitwise_cast<double>(a), y = xsimd::bitwise_cast<double>(b);
      square[i] = xsimd::bitwise_cast<T>(Vector<double>(_mm512_unpacklo_pd(x, y)));
      square[i + Size] = xsimd::bitwise_cast<T>(Vector<double>(_mm512_unpackhi_pd(x, y)));
    } else {
      square[i] = pick(a, upper, b);
      square[i + Size] = pick(a, lower, b);
    }
  }
  if constexpr (2 * Size < n) swap_blocks<2 * Size>(square, lanes);
}
#endif

template <class T>
FASTCAST_INLINE void transpose_square(Vector<T>* square) {
#if XSIMD_WITH_AVX512F
  swap_blocks(square, std::make_index_sequence<kLanes<T>>{});
#else
  xsimd::transpose(square, square + kLanes<T>);
#endif
}

// Reads at most a vector's worth of rows and columns, and calls write(j, column j as a vector).
template <class T, class Write>
FASTCAST_INLINE void transpose_block(const T* from, Index from_step, Index rows, Index columns,
                                     Write write) {
  Vector<T> square[kLanes<T>];
  FASTCAST_UNROLL
  for (Index i = 0; i < kLanes<T>; ++i) {
    square[i] = i < rows ? load_first(from + i * from_step, columns) : Vector<T>(T(0));
  }
  transpose_square(square);
  FASTCAST_UNROLL
  for (Index j = 0; j < kLanes<T>; ++j) {
    if (j < columns) write(j, square[j]);
  }
}

// Stores adjust(i, j, the vector from block(i, j) on) at to[i * to_step + j], whatever the strides.
template <class T, class Adjust>
FASTCAST_INLINE void map_block(const Matrix<const T> block, T* to, Index to_step, Adjust&& adjust) {
  constexpr Index lanes = kLanes<T>;
  const T* data = block.data;
  const Index rows = block.rows, columns = block.columns;
  const Index row_step = block.row_step, column_step = block.column_step;
  const auto write = [&](Index i, Index j, Index count, Vector<T> value) FASTCAST_INLINE_LAMBDA {
    store_first(to + i * to_step + j, count, adjust(i, j, value));
  };
  const Index whole = columns / lanes * lanes, rest = columns - whole;
  if (column_step == 1) {
    for (Index i = 0; whole && i < rows; ++i) {
      for (Index j = 0; j < whole; j += lanes) write(i, j, lanes, load(data + i * row_step + j));
    }
    for (Index i = 0; rest && i < rows; ++i) {
      write(i, whole, rest, load_first(data + i * row_step + whole, rest));
    }
  } else if (row_step == 1 && smaller(rows, columns) > 1) {
    const auto square = [&](Index i, Index j, Index height, Index width) FASTCAST_INLINE_LAMBDA {
      transpose_block(data + j * column_step + i, column_step, width, height,
                      [&](Index k, Vector<T> row)
                          FASTCAST_INLINE_LAMBDA { write(i + k, j, width, row); });
    };
    // The calls are separate so that the compiler knows the sizes of the full squares.
    for (Index j = 0; j < whole; j += lanes) {
      Index i = 0;
      for (; i + lanes <= rows; i += lanes) square(i, j, lanes, lanes);
      if (i < rows) square(i, j, rows - i, lanes);
    }
    for (Index i = 0; rest && i < rows; i += lanes) square(i, whole, rows - i, rest);
  } else {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; j += lanes) {
        T values[lanes]{};
        const Index count = smaller(lanes, columns - j);
        for (Index k = 0; k < count; ++k) values[k] = data[i * row_step + (j + k) * column_step];
        write(i, j, count, load(values));
      }
    }
  }
}

template <class T>
void copy_block(const Matrix<const T>& block, T* to, Index to_step) {
  map_block(block, to, to_step, [](Index, Index, Vector<T> value) { return value; });
}

template <class T>
FASTCAST_INLINE Vector<T> scaled(Vector<T> x, Vector<T> center, Vector<T> gain, Vector<T> offset) {
  return xsimd::fma(x - center, gain, offset);
}

// Writes the scaled rows of x in row form, and returns whether all are finite.
template <class T>
bool load_rows(const Scaling<T> s, const Matrix<const T>& x, T* to, Index to_step) {
  FiniteCheck<T> check;
  map_block(x, to, to_step, [&](Index, Index j, Vector<T> value) {
    return check(scaled(value, load(s.center + j), load(s.gain + j), load(s.offset + j)));
  });
  return check.all_finite();
}

// Writes the scaled rows of x in lane form, (columns, width).
template <class T>
void load_lanes(const Scaling<T> s, const Matrix<const T>& x, T* to, Index width) {
  map_block(transposed(x), to, width, [&](Index j, Index, Vector<T> value) {
    return scaled<T>(value, s.center[j], s.gain[j], s.offset[j]);
  });
}

// Scales input j of a tile in lane form.
template <int Vectors, class T>
FASTCAST_INLINE void scale_lanes(const Scaling<T>& s, Index j, const T* from, T* to) {
  const Vector<T> center(s.center[j]), gain(s.gain[j]), offset(s.offset[j]);
  FASTCAST_UNROLL
  for (Index at = 0; at < Vectors * kLanes<T>; at += kLanes<T>) {
    store(to + at, scaled(load(from + at), center, gain, offset));
  }
}

template <class T>
FASTCAST_INLINE bool all_finite(const T* values, Index step, Index rows, Index columns) {
  FiniteCheck<T> check;
  for (Index j = 0; j < columns; j += kLanes<T>) {
    for (Index i = 0; i < rows; ++i) check(load_first(values + i * step + j, columns - j));
  }
  return check.all_finite();
}

}  // namespace
}  // namespace fastcast
