// A running Gram matrix. Threads split its columns, so their number changes no bit.
#pragma once

#include "runtime/table.hpp"
#include "runtime/threads.hpp"

namespace fastcast {

class GramSum {
 public:
  // `columns` counts the column of ones.
  GramSum(const Table& table, Index columns)
      : kernels_(table.gram),
        panel_(table.rows64.panel),
        columns_(columns),
        panels_((columns + panel_ - 1) / panel_),
        sums_(start_of(panels_)) {}

  Index columns() const { return columns_; }

  void add(const GramBlock& block, Index threads) {
    const Index rows = block.left.rows;
    if (rows != packed_rows_) packed_.assign(panels_ * rows * panel_, 0);
    packed_rows_ = rows;
    const double values = 1.0 * rows * columns_;
    parallel_ranges<double>(rows, 16, {values, threads}, 0, [&](Index first, Index last, double*) {
      kernels_.pack(block, first, last, packed_.data());
      return true;
    });
    std::atomic<Index> remaining{panels_};
    const Effort effort{values * columns_ / panel_, threads};
    on_threads(effort.threads(panels_), effort.cycles, [&] {
      for (Index which; (which = --remaining) >= 0;) {
        kernels_.add_panel(packed_.data(), rows, columns_, which, sums_.data() + start_of(which));
      }
    });
  }

  // Writes the whole symmetric matrix.
  void copy_to(double* out) const {
    for (Index first = 0; first < columns_; first += panel_) {
      const double* sums = sums_.data() + start_of(first / panel_);
      const Index last = std::min(first + panel_, columns_);
      for (Index i = 0; i < last; ++i) {
        for (Index j = std::max(i, first); j < last; ++j) {
          out[i * columns_ + j] = out[j * columns_ + i] = sums[i * panel_ + j - first];
        }
      }
    }
  }

 private:
  Index start_of(Index which) const { return which * (which + 1) / 2 * panel_ * panel_; }

  GramKernels kernels_;
  Index panel_, columns_, panels_, packed_rows_ = 0;
  Buffer<double> sums_, packed_;
};

}  // namespace fastcast
