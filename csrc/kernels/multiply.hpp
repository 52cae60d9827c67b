// The register-tiled matrix product behind every dense layer, readout and Gram matrix.
#pragma once

#include "kernels/simd.hpp"

namespace fastcast {
namespace {

// a(i, k) = a[i * a_row + k * a_step] is read a scalar at a time, row k of b a vector at a time.
template <class T>
struct Operands {
  const T* a;
  Index a_row, a_step;
  const T* b;
  Index b_step, depth;
};

// For each row i and vector v of one register tile: finish(i, v, start(i, v) + a(i, :) b(:, v)).
template <int Rows, int Vectors, class T, class Start, class Finish>
FASTCAST_INLINE void multiply_tile(Operands<T> f, Start start, Finish finish) {
  Vector<T> sum[Rows][Vectors];
  FASTCAST_UNROLL
  for (int i = 0; i < Rows; ++i) {
    FASTCAST_UNROLL
    for (int v = 0; v < Vectors; ++v) sum[i][v] = start(i, v);
  }
  for (Index k = 0; k < f.depth; ++k, f.a += f.a_step, f.b += f.b_step) {
    Vector<T> b[Vectors];
    FASTCAST_UNROLL
    for (int v = 0; v < Vectors; ++v) b[v] = in_register(load(f.b + v * kLanes<T>));
    FASTCAST_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const Vector<T> a(f.a[i * f.a_row]);
      FASTCAST_UNROLL
      for (int v = 0; v < Vectors; ++v) sum[i][v] = xsimd::fma(a, b[v], sum[i][v]);
    }
  }
  FASTCAST_UNROLL
  for (int i = 0; i < Rows; ++i) {
    FASTCAST_UNROLL
    for (int v = 0; v < Vectors; ++v) finish(i, v, sum[i][v]);
  }
}

// Applies multiply_tile to any number of rows.
template <int Vectors, class T, class Start, class Finish>
FASTCAST_INLINE void multiply(Operands<T> f, Index rows, Start start, Finish finish) {
  Index row = 0;
  const auto tile = [&](auto height) FASTCAST_INLINE_LAMBDA {
    multiply_tile<height(), Vectors>(
        f, [&](int i, int v) { return start(row + i, v); },
        [&](int i, int v, Vector<T> sum) { finish(row + i, v, sum); });
  };
  for (; row + kTileRows <= rows; row += kTileRows, f.a += kTileRows * f.a_row) {
    tile(std::integral_constant<int, kTileRows>{});
  }
  if (row < rows) with_constant<kTileRows - 1>(rows - row, tile);
}

// c = start + a b, for `rows` rows of at most a panel of whole vectors. A `start_step` of 0 gives
// every row the same start; start may be c itself.
template <class T>
void multiply_add(const Operands<T>& f, Index rows, Index vectors, const T* start, Index start_step,
                  T* c, Index c_step) {
  with_constant<kTileVectors>(vectors, [&](auto count) {
    multiply<count()>(
        f, rows, [=](Index i, int v) { return load(start + i * start_step + v * kLanes<T>); },
        [=](Index i, int v, Vector<T> sum) { store(c + i * c_step + v * kLanes<T>, sum); });
  });
}

// Multiplies x by the `width` outputs of `layer` that start at `first` and lie in one panel.
template <class T>
void project_panel(const Dense<T>& layer, Index first, Index width, const T* x, Index x_step,
                   Index rows, T* out, Index out_step) {
  multiply_add<T>({x, x_step, 1, layer.panels + first * layer.inputs, kPanel<T>, layer.inputs},
                  rows, divide_up(width, kLanes<T>), layer.bias + first, 0, out, out_step);
}

// Sets sums[k] to the dot product of b and row k of a. Several rows at once hide memory latency.
template <int Rows, class T>
FASTCAST_INLINE void dots(const T* a, Index a_step, const T* b, Index n, T* sums) {
  constexpr Index lanes = kLanes<T>;
  Vector<T> even[Rows], odd[Rows];
  const auto each = [&](auto body) FASTCAST_INLINE_LAMBDA {
    FASTCAST_UNROLL
    for (int k = 0; k < Rows; ++k) body(k, a + k * a_step);
  };
  each([&](int k, const T*) { even[k] = odd[k] = T(0); });
  Index j = 0;
  for (; j + 2 * lanes <= n; j += 2 * lanes) {
    each([&](int k, const T* row) {
      even[k] = xsimd::fma(load(row + j), load(b + j), even[k]);
      odd[k] = xsimd::fma(load(row + j + lanes), load(b + j + lanes), odd[k]);
    });
  }
  for (; j < n; j += lanes) {
    const Vector<T> rest = load_first(b + j, n - j);
    each([&](int k, const T* row) {
      odd[k] = xsimd::fma(load_first(row + j, n - j), rest, odd[k]);
    });
  }
  each([&](int k, const T*) { sums[k] = xsimd::reduce_add(even[k] + odd[k]); });
}

template <class T>
FASTCAST_INLINE T dot(const T* a, const T* b, Index n) {
  T sum;
  dots<1>(a, 0, b, n, &sum);
  return sum;
}

}  // namespace
}  // namespace fastcast
