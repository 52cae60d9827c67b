// The Gram matrix of a block of rows, in two passes: pack, then multiply.
#pragma once

#include "kernels/multiply.hpp"

namespace fastcast {
namespace {

// Writes rows [first, last) of the block, with a last column of ones, as panels of columns.
// `packed` is (panels, block rows, panel width) and starts as zeros.
inline void pack_gram_rows(const GramBlock& block, Index first, Index last, double* packed) {
  constexpr Index panel = kPanel<double>, lanes = kLanes<double>;
  const Index rows = block.left.rows, split = block.left.columns;
  const Index columns = split + block.right.columns, whole = split / panel * panel;
  for (Index i = first; i < last; ++i) {
    const double weight = block.root_weight ? block.root_weight[i] : 1;
    const double* left = block.left.data + i * block.left.row_step;
    const double* right = block.right.data + i * block.right.row_step;
    double* to = packed + i * panel;
    for (Index start = 0; start < whole; start += panel, to += rows * panel) {
      for (Index j = 0; j < panel; j += lanes) {
        store(to + j, (load(left + start + j) - load(block.shift + start + j)) * weight);
      }
    }
    for (Index j = whole, within = 0; j <= columns; ++j, ++within) {
      if (within == panel) within = 0, to += rows * panel;
      const double* value = j < split ? left + j : right + (j - split) * block.right.column_step;
      to[within] = j < columns ? (*value - block.shift[j]) * weight : weight;
    }
  }
}

// Adds one panel of columns of the upper triangle to `sums`, which is (columns, panel width).
inline void add_gram_panel(const double* packed, Index rows, Index columns, Index which,
                           double* sums) {
  constexpr Index panel = kPanel<double>;
  // The panel's share of a slice stays in the first-level cache while the others stream past.
  constexpr Index slice = 24 * 1024 / (panel * sizeof(double));
  const Index vectors = divide_up(smaller(panel, columns - which * panel), kLanes<double>);
  for (Index row = 0; row < rows; row += slice) {
    const double* b = packed + (which * rows + row) * panel;
    for (Index other = 0; other <= which; ++other) {
      const double* a = packed + (other * rows + row) * panel;
      double* c = sums + other * panel * panel;
      const Index height = round_up(smaller(panel, columns - other * panel), kTileRows);
      multiply_add<double>({a, 1, panel, b, panel, smaller(slice, rows - row)}, height, vectors, c,
                           panel, c, panel);
    }
  }
}

}  // namespace
}  // namespace fastcast
