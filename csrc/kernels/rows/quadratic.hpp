// Scores of a full quadratic of few inputs. Horner's rule is written out for each count of inputs,
// since its loops would be too short to repay their overhead.
#pragma once

#include "kernels/rows/polynomial.hpp"
#include "kernels/rows/tiles.hpp"

namespace fastcast {
namespace {

// This halves the time at 6 inputs, and saves only a tenth at 16.
constexpr int kMostQuadraticInputs = 12;
// The bytes by which prefetching runs ahead. A tile is too short to set the distance.
constexpr Index kQuadraticLead = 2048;

template <class T>
FASTCAST_INLINE bool is_small_quadratic(const RowPlan<T>& model) {
  const Index n = model.inputs;
  return n <= kMostQuadraticInputs && model.polynomial.stem_count == n + 1 &&
         model.terms == (n + 1) * (n + 2) / 2;
}

// One output of a tile in lane form. Term t's coefficient is readout[t * step]. It rounds just as
// `horner` does.
template <int Inputs, class T>
FASTCAST_INLINE void quadratic(const T* x, const T* readout, Index step, T* y) {
  const auto each = [](auto body) FASTCAST_INLINE_LAMBDA { unrolled<kTileVectors>(body); };
  const auto input = [=](int j, int v) { return load(x + j * kPanel<T> + v * kLanes<T>); };
  const T* top = readout + (1 + Inputs) * step;
  Vector<T> total[kTileVectors], inner[kTileVectors];
  each([&](int v) { total[v] = *readout; });
  FASTCAST_UNROLL
  for (int i = 0; i < Inputs; ++i) {
    each([&](int v) { inner[v] = readout[(1 + i) * step]; });
    FASTCAST_UNROLL
    for (int j = i; j < Inputs; ++j, top += step) {
      const Vector<T> coefficient(*top);
      each([&](int v) { inner[v] = xsimd::fma(coefficient, input(j, v), inner[v]); });
    }
    each([&](int v) { total[v] = xsimd::fma(input(i, v), inner[v], total[v]); });
  }
  each([&](int v) { store(y + v * kLanes<T>, total[v]); });
}

// The rows must fill whole tiles. `y` has room for a tile of outputs.
template <int Inputs, class T>
bool score_quadratic(const RowPlan<T>& model, const Matrix<const T> x, const Matrix<T> out, T* y) {
  constexpr Index width = kPanel<T>, terms = (Inputs + 1) * (Inputs + 2) / 2;
  const Scaling<T> scaling = model.scaling;
  const T* const readout = model.readout;
  const Index step = model.readout_width;
  alignas(64) T tile[Inputs * width];
  FiniteCheck<T> check;
  for (Index row = 0; row < x.rows; row += width) {
    const T* const from = x.data + row * x.row_step;
    if (x.row_step == Inputs && x.column_step == 1) {
      FASTCAST_UNROLL
      for (Index at = 0; at < Inputs * width; at += 64 / sizeof(T)) {
        FASTCAST_PREFETCH(from + kQuadraticLead / sizeof(T) + at);
      }
      load_packed_tile<kTileVectors, Inputs>(scaling, from, tile);
    } else {
      prefetch(x, row + 2 * width, width);
      load_lanes(scaling, {from, width, Inputs, x.row_step, x.column_step}, tile, width);
    }
    for (Index k = 0; k < out.columns; ++k) {
      const Index within = k % kLanes<T>;
      quadratic<Inputs>(tile, readout + (k - within) * terms + within, step, y + k * width);
    }
    store_tile<kTileVectors>(y, row_block(out, row, out.rows), check);
  }
  return check.all_finite();
}

}  // namespace
}  // namespace fastcast
