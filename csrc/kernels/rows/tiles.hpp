// Moving whole tiles of rows into lane form and back, with sizes that the compiler knows. With few
// inputs, the general loops of layout.hpp would take longer than the score.
#pragma once

#include "kernels/layout.hpp"

namespace fastcast {
namespace {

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
