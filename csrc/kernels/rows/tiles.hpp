// Moving whole tiles of rows into lane form and back, with sizes that the compiler knows. With few
// inputs, the general loops of layout.hpp would take longer than the score.
#pragma once

#include "kernels/layout.hpp"

namespace fastcast {
namespace {

#if XSIMD_WITH_AVX512F
// Rows of up to so many adjacent values take fewer shuffles to regroup than to transpose.
template <class T>
constexpr int kMostRegrouped = sizeof(T) == 8 ? 5 : 10;

// Returns vector `To` of the transpose of a (Rows, Columns) matrix that lies across `from`.
template <std::size_t Rows, std::size_t Columns, std::size_t To, class T, std::size_t... Lane>
FASTCAST_INLINE Vector<T> regrouped(const Vector<T>* from, std::index_sequence<Lane...>) {
  using Bits = xsimd::as_unsigned_integer_t<T>;
  constexpr std::size_t n = sizeof...(Lane), count = Rows * Columns / n;
  static constexpr Bits source[]{(To * n + Lane) % Rows * Columns + (To * n + Lane) / Rows...};
  const __m512i order = _mm512_loadu_si512(source);
  Vector<T> result = from[0];
  unrolled<(count + 1) / 2>([&](auto pair) FASTCAST_INLINE_LAMBDA {
    constexpr unsigned taken = ((unsigned{source[Lane] / (2 * n) == pair()} << Lane) | ...);
    const Vector<T> a = from[2 * pair], b = from[smaller(2 * pair + 1, count - 1)];
    if constexpr (sizeof(T) == 8) {
      const __m512d picked = _mm512_permutex2var_pd(a, order, b);
      result = pair ? _mm512_mask_blend_pd(taken, result, picked) : picked;
    } else {
      const __m512 picked = _mm512_permutex2var_ps(a, order, b);
      result = pair ? _mm512_mask_blend_ps(taken, result, picked) : picked;
    }
  });
  return result;
}

// Transposes a (Rows, Columns) matrix whose vectors come from read(i) and go to write(i, vector).
template <std::size_t Rows, std::size_t Columns, class T, class Read, class Write>
FASTCAST_INLINE void regroup(Read read, Write write) {
  constexpr int count = Rows * Columns / kLanes<T>;
  Vector<T> from[count];
  unrolled<count>([&](int i) FASTCAST_INLINE_LAMBDA { from[i] = read(i); });
  unrolled<count>([&](auto i) FASTCAST_INLINE_LAMBDA {
    write(i, regrouped<Rows, Columns, i()>(from, std::make_index_sequence<kLanes<T>>{}));
  });
}
#else
template <class T>
constexpr int kMostRegrouped = 0;

template <std::size_t Rows, std::size_t Columns, class T, class Read, class Write>
void regroup(Read read, Write write);
#endif

// Calls write(j, v, scaled input j of vector v) for `count` inputs from `first`, a vector's worth
// at most. The rows are in C order.
template <int Vectors, class T, class Write>
FASTCAST_INLINE void read_columns(const Scaling<T>& s, const T* x, Index step, Index first,
                                  Index count, Write write) {
  constexpr Index lanes = kLanes<T>;
  const Vector<T> center = load(s.center + first), gain = load(s.gain + first);
  const Vector<T> offset = load(s.offset + first);
  FASTCAST_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    Vector<T> square[lanes];
    FASTCAST_UNROLL
    for (Index i = 0; i < lanes; ++i) {
      square[i] =
          scaled(load_first(x + (v * lanes + i) * step + first, count), center, gain, offset);
    }
    transpose_square(square);
    FASTCAST_UNROLL
    for (Index j = 0; j < lanes; ++j) {
      if (j < count) write(first + j, v, square[j]);
    }
  }
}

template <int Vectors, class T>
FASTCAST_INLINE void load_tile(const Scaling<T> s, const Matrix<const T> x, T* to) {
  constexpr Index lanes = kLanes<T>, width = Vectors * lanes;
  if (x.rows < width || x.column_step != 1 || x.columns == 1) return load_lanes(s, x, to, width);
  const auto write = [=](Index j, int v, Vector<T> value)
                         FASTCAST_INLINE_LAMBDA { store(to + j * width + v * lanes, value); };
  Index j = 0;
  for (; j + lanes <= x.columns; j += lanes) {
    read_columns<Vectors>(s, x.data, x.row_step, j, lanes, write);
  }
  if (j < x.columns) read_columns<Vectors>(s, x.data, x.row_step, j, x.columns - j, write);
}

// As load_tile, for rows that lie end to end.
template <int Vectors, int Inputs, class T>
FASTCAST_INLINE void load_packed_tile(const Scaling<T> s, const T* x, T* to) {
  constexpr Index lanes = kLanes<T>, width = Vectors * lanes;
  if constexpr (Inputs > kMostRegrouped<T>) {
    load_tile<Vectors>(s, {x, width, Inputs, Inputs, 1}, to);
  } else {
    for (Index i = 0; i < width; i += lanes) {
      regroup<lanes, Inputs, T>([=](int j) { return load(x + i * Inputs + j * lanes); },
                                [=](int j, Vector<T> value) {
                                  store(to + j * width + i,
                                        scaled<T>(value, s.center[j], s.gain[j], s.offset[j]));
                                });
    }
  }
}

// As store_tile, for a few outputs whose rows lie end to end.
template <int Vectors, class T>
void store_packed_tile(const T* y, Index outputs, T* out, FiniteCheck<T>& finite) {
  constexpr Index lanes = kLanes<T>, width = Vectors * lanes;
  if constexpr (kMostRegrouped<T> > 0) {
    FiniteCheck<T> check = finite;
    with_constant<kMostRegrouped<T>>(outputs, [&](auto count) {
      for (Index i = 0; i < width; i += lanes) {
        regroup<count(), lanes, T>(
            [&](int k) { return check(load(y + k * width + i)); },
            [=](int k, Vector<T> value) { store(out + i * count() + k * lanes, value); });
      }
    });
    finite = check;
  }
}

// Writes y, which is (outputs, Vectors * lanes), to the first rows of `out`. It may spoil the rows
// after them, which must be written later.
template <int Vectors, class T>
FASTCAST_INLINE void store_tile(const T* y, const Matrix<T> out, FiniteCheck<T>& check) {
  constexpr Index lanes = kLanes<T>, width = Vectors * lanes;
  const Index outputs = out.columns, step = out.row_step;
  const auto write_columns = [&](Index first, Index count, Index stored) FASTCAST_INLINE_LAMBDA {
    FASTCAST_UNROLL
    for (Index i = 0; i < width; i += lanes) {
      Vector<T> square[lanes];
      FASTCAST_UNROLL
      for (Index k = 0; k < lanes; ++k) {
        square[k] = k < count ? check(load(y + (first + k) * width + i)) : Vector<T>(T(0));
      }
      transpose_square(square);
      FASTCAST_UNROLL
      for (Index k = 0; k < lanes; ++k)
        store_first(out.data + (i + k) * step + first, stored, square[k]);
    }
  };
  if (outputs == 1 && step == 1) {
    FASTCAST_UNROLL
    for (Index i = 0; i < width; i += lanes) store(out.data + i, check(load(y + i)));
  } else if (step == outputs && outputs <= kMostRegrouped<T>) {
    store_packed_tile<Vectors>(y, outputs, out.data, check);
  } else if (outputs >= lanes) {
    // The last square overlaps the one before, so that every store is of a whole vector.
    for (Index k = 0; k < outputs; k += lanes)
      write_columns(smaller(k, outputs - lanes), lanes, lanes);
  } else if (step == outputs && out.rows >= width + lanes) {
    write_columns(0, outputs, lanes);
  } else {
    write_columns(0, outputs, outputs);
  }
}

}  // namespace
}  // namespace fastcast
