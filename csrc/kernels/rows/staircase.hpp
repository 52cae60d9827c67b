// The distinct entries of a polynomial's Gram matrix. runtime/monomial_sum.hpp explains the layout.
#pragma once

#include "kernels/rows/gram.hpp"

namespace fastcast {
namespace {

// The rows of a slice. Its length is no power of two, so that terms fall in different cache sets.
constexpr Index kStairSlice = kGramSlice / 2 + 16;

inline Index staircase_workspace(const Staircase& stairs) {
  return (kPanel<double> + stairs.inputs + stairs.targets + stairs.monomials) * kStairSlice;
}

// Writes the targets, then the monomials, in lane form. The first monomial is the root of the
// weight, which the others inherit from it.
inline void weighted_terms(const Staircase& stairs, const GramBlock& block, Index first, double* x,
                           double* terms) {
  constexpr Index lanes = kLanes<double>;
  const Matrix<const double> left = row_block(block.left, first, kStairSlice);
  const Index rows = left.rows;
  double* const monomials = terms + stairs.targets * kStairSlice;
  for (Index i = 0; i < rows; ++i)
    monomials[i] = block.root_weight ? block.root_weight[first + i] : 1;
  load_lanes(stairs.scaling, left, x, kStairSlice);
  map_block(transposed(row_block(block.right, first, rows)), terms, kStairSlice,
            [=, shift = block.shift](Index k, Index i, Vector<double> value) {
              return (value - shift[k]) * load(monomials + i);
            });
  for (Index m = 1; m < stairs.monomials; ++m) {
    const double* parent = monomials + stairs.products[m].parent * kStairSlice;
    const double* factor = x + stairs.products[m].factor * kStairSlice;
    double* to = monomials + m * kStairSlice;
    for (Index i = 0; i < rows; i += lanes) store(to + i, load(parent + i) * load(factor + i));
  }
}

// Writes the terms that `columns` names as one panel in row form.
inline void pack_terms(const double* terms, const Index* columns, Index rows, double* packed) {
  constexpr Index lanes = kLanes<double>;
  for (Index j = 0; j < kPanel<double>; j += lanes) {
    const double* from[lanes];
    for (Index k = 0; k < lanes; ++k) from[k] = terms + columns[j + k] * kStairSlice;
    for (Index i = 0; i < rows; i += lanes) {
      Vector<double> square[lanes];
      FASTCAST_UNROLL
      for (Index k = 0; k < lanes; ++k) square[k] = load(from[k] + i);
      transpose_square(square);
      FASTCAST_UNROLL
      for (Index k = 0; k < lanes; ++k) store(packed + (i + k) * kPanel<double> + j, square[k]);
    }
  }
}

// Adds the block's products to one stair in every `shares`, starting with stair `share`.
inline void add_stairs(const Staircase& stairs, const GramBlock& block, Index share, Index shares,
                       double* sums, double* workspace) {
  constexpr Index panel = kPanel<double>, lanes = kLanes<double>;
  double *const packed = workspace, *const x = packed + panel * kStairSlice;
  double* const terms = x + stairs.inputs * kStairSlice;
  for (Index first = 0; first < block.left.rows; first += kStairSlice) {
    const Index rows = smaller(kStairSlice, block.left.rows - first);
    weighted_terms(stairs, block, first, x, terms);
    for (Index stair = share; stair < stairs.count; stair += shares) {
      pack_terms(terms, stairs.columns + stair * panel, rows, packed);
      double* const to = sums + stairs.starts[stair] * panel;
      multiply<kTileVectors>(
          Operands<double>{terms, kStairSlice, 1, packed, panel, rows},
          stairs.starts[stair + 1] - stairs.starts[stair],
          [=](Index i, int v) {
            // The sums outgrow the first-level cache, and are wanted when the tile ends.
            FASTCAST_PREFETCH(to + i * panel + v * lanes);
            return Vector<double>(0.0);
          },
          [=](Index i, int v, Vector<double> sum) {
            store(to + i * panel + v * lanes, load(to + i * panel + v * lanes) + sum);
          });
    }
  }
}

}  // namespace
}  // namespace fastcast
