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

// Asks for rows that will be needed soon, if they lie end to end. The processor's own prefetcher
// stops while a kernel computes on what it already has.
template <class T>
FASTCAST_INLINE void prefetch(const Matrix<T>& m, Index first, Index most) {
  if (first >= m.rows || m.row_step != m.columns) return;
  const auto* start = reinterpret_cast<const char*>(m.data + first * m.row_step);
  const Index bytes = smaller(smaller(most, m.rows - first) * m.columns * sizeof(T), 8192);
  for (Index at = 0; at < bytes; at += 64) FASTCAST_PREFETCH(start + at);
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
    square[i] = pick(a, upper, b);
    square[i + Size] = pick(a, lower, b);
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

// Transposes at most a vector's worth of rows and columns.
template <class T>
FASTCAST_INLINE void transpose_block(const T* from, Index from_step, Index rows, Index columns,
                                     T* to, Index to_step) {
  Vector<T> square[kLanes<T>];
  FASTCAST_UNROLL
  for (Index i = 0; i < kLanes<T>; ++i) {
    square[i] = i < rows ? load_first(from + i * from_step, columns) : Vector<T>(T(0));
  }
  transpose_square(square);
  FASTCAST_UNROLL
  for (Index j = 0; j < kLanes<T>; ++j) {
    if (j < columns) store_first(to + j * to_step, rows, square[j]);
  }
}

// to[i * to_step + j] = block(i, j), whatever its strides.
template <class T>
void copy_block(const Matrix<const T>& block, T* to, Index to_step) {
  constexpr Index lanes = kLanes<T>;
  const T* data = block.data;
  const Index rows = block.rows, columns = block.columns;
  const Index row_step = block.row_step, column_step = block.column_step;
  if (column_step == 1) {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; j += lanes) {
        const Vector<T> value = load_first(data + i * row_step + j, columns - j);
        store_first(to + i * to_step + j, columns - j, value);
      }
    }
  } else if (row_step == 1 && smaller(rows, columns) > 1) {
    for (Index j = 0; j < columns; j += lanes) {
      for (Index i = 0; i < rows; i += lanes) {
        const T* source = data + j * column_step + i;
        T* target = to + i * to_step + j;
        // The three calls differ in which sizes the compiler knows.
        if (columns - j >= lanes && rows - i >= lanes) {
          transpose_block(source, column_step, lanes, lanes, target, to_step);
        } else if (columns - j >= lanes) {
          transpose_block(source, column_step, lanes, rows - i, target, to_step);
        } else {
          transpose_block(source, column_step, columns - j, rows - i, target, to_step);
        }
      }
    }
  } else {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; ++j) {
        to[i * to_step + j] = data[i * row_step + j * column_step];
      }
    }
  }
}

template <class T>
FASTCAST_INLINE Vector<T> scaled(Vector<T> x, Vector<T> center, Vector<T> gain, Vector<T> offset) {
  return xsimd::fma(x - center, gain, offset);
}

// Writes the scaled rows of x in row form, and says whether all are finite.
template <class T>
FASTCAST_INLINE bool load_rows(const Scaling<T>& s, Matrix<const T> x, T* to, Index to_step) {
  if (x.column_step != 1) {
    copy_block(x, to, to_step);
    x = {to, x.rows, x.columns, to_step, 1};
  }
  Watch<T> watch;
  for (Index j = 0; j < x.columns; j += kLanes<T>) {
    const Vector<T> center = load(s.center + j), gain = load(s.gain + j);
    const Vector<T> offset = load(s.offset + j);
    for (Index i = 0; i < x.rows; ++i) {
      const Vector<T> value = load_first(x.data + i * x.row_step + j, x.columns - j);
      store_first(to + i * to_step + j, x.columns - j, watch(scaled(value, center, gain, offset)));
    }
  }
  return watch.all_finite();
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
  Watch<T> watch;
  for (Index j = 0; j < columns; j += kLanes<T>) {
    for (Index i = 0; i < rows; ++i) watch(load_first(values + i * step + j, columns - j));
  }
  return watch.all_finite();
}

}  // namespace
}  // namespace fastcast
