// The Gram matrix of a block of rows, in two passes: pack, then multiply.
#pragma once

#include "kernels/layout.hpp"
#include "kernels/multiply.hpp"
#include "kernels/rows/views.hpp"

namespace fastcast {
namespace {

// This many rows of one panel stay in the first-level cache while the other panels stream past.
constexpr Index kGramSlice = 24 * 1024 / (kPanel<double> * sizeof(double));

// Writes rows [first, last) of the block, with a last column of ones, as panels of columns.
// `packed` is (panels, block rows, panel width). What lies past the last column affects no result.
inline void pack_gram_rows(const GramBlock& block, Index first, Index last, double* packed) {
  constexpr Index panel = kPanel<double>, strip = 8;
  const Index rows = block.left.rows;
  const auto place = [&](Index row, Index column) {
    return packed + (column / panel * rows + row) * panel + column % panel;
  };
  for (Index row = first; row < last; row += strip) {
    const Index height = smaller(strip, last - row);
    const double* root_weight = block.root_weight ? block.root_weight + row : nullptr;
    Index column = 0;
    const Matrix<const double> sides[]{block.left, block.right};
    for (const Matrix<const double>& side : sides) {
      for (Index j = 0, width; j < side.columns; j += width, column += width) {
        width = smaller(side.columns - j, panel - column % panel);
        const double* from = side.data + row * side.row_step + j * side.column_step;
        const double* shift = block.shift + column;
        map_block<double>({from, height, width, side.row_step, side.column_step},
                          place(row, column), panel, [=](Index i, Index k, Vector<double> value) {
                            value -= load_first(shift + k, width - k);
                            return root_weight ? value * root_weight[i] : value;
                          });
      }
    }
    for (Index i = 0; i < height; ++i) *place(row + i, column) = root_weight ? root_weight[i] : 1;
  }
}

// Adds one panel of columns of the upper triangle to `sums`, which is (columns, panel width).
inline void add_gram_panel(const double* packed, Index rows, Index columns, Index which,
                           double* sums) {
  constexpr Index panel = kPanel<double>;
  const Index vectors = divide_up(smaller(panel, columns - which * panel), kLanes<double>);
  for (Index row = 0; row < rows; row += kGramSlice) {
    const double* b = packed + (which * rows + row) * panel;
    for (Index other = 0; other <= which; ++other) {
      const double* a = packed + (other * rows + row) * panel;
      double* c = sums + other * panel * panel;
      const Index height = smaller(panel, columns - other * panel);
      multiply_add<double>({a, 1, panel, b, panel, smaller(kGramSlice, rows - row)}, height,
                           vectors, c, panel, c, panel);
    }
  }
}

}  // namespace
}  // namespace fastcast
