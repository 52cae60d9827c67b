// Accumulates a Gram matrix over blocks of rows.
#pragma once

#include <functional>

#include "runtime/table.hpp"
#include "runtime/threads.hpp"

namespace fastcast {

inline GramBlock rows_of(const GramBlock& block, Index first, Index last) {
  return {rows_of(block.left, first, last), rows_of(block.right, first, last), block.shift,
          block.root_weight ? block.root_weight + first : nullptr};
}

// The upper triangle of the Gram matrix of some of the rows, stored in panels of columns.
class PartialGram {
 public:
  PartialGram(const KernelTable& table, Index columns)
      : kernels_(table.gram),
        panel_(table.rows64.panel),
        columns_(columns),
        panels_((columns + panel_ - 1) / panel_),
        sums_(start_of(panels_)) {}

  // A single thread packs only as many rows as stay in cache. Several threads split the columns.
  void add(const GramBlock& block, Index first, Index last, Index threads) {
    const Index chunk = threads == 1 ? kernels_.slice : 8 * kernels_.slice;
    for (Index row = first; row < last; row += chunk) {
      add_chunk(rows_of(block, row, std::min(row + chunk, last)), threads);
    }
  }

  void absorb(const PartialGram& other) {
    std::transform(sums_.begin(), sums_.end(), other.sums_.begin(), sums_.begin(), std::plus{});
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

  void add_chunk(const GramBlock& chunk, Index threads) {
    const Index rows = chunk.left.rows;
    packed_.resize(std::max<Index>(packed_.size(), panels_ * rows * panel_));
    const double values = 1.0 * rows * columns_;
    parallel_ranges<double>(rows, 16, {values, threads}, 0, [&](Index first, Index last, double*) {
      kernels_.pack(chunk, first, last, packed_.data());
      return true;
    });
    const Workload workload{values * columns_ / panel_, threads};
    std::atomic<Index> remaining{panels_};
    on_threads(workload.threads(panels_), workload.cycles, [&] {
      for (Index which; (which = --remaining) >= 0;) {
        kernels_.add_panel(packed_.data(), rows, columns_, which, sums_.data() + start_of(which));
      }
    });
  }

  GramKernels kernels_;
  Index panel_, columns_, panels_;
  Buffer<double> sums_, packed_;
};

// Sharing cache lines between cores is slow, so each thread sums its own rows into a partial
// matrix, unless those matrices would take too much memory.
class GramSum {
 public:
  // `columns` includes the column of ones.
  GramSum(const KernelTable& table, Index columns)
      : table_(table), columns_(columns), partials_(1, {table, columns}) {}

  Index columns() const { return columns_; }

  void add(const GramBlock& block, Index threads) {
    const Index rows = block.left.rows;
    const Workload workload{rows * columns_ * (1 + 1.0 * columns_ / table_.rows64.panel), threads};
    if (threads * columns_ * columns_ > kMostSharedValues) {
      return partials_[0].add(block, 0, rows, threads);
    }
    const Index count = workload.threads(rows / kFewestRows);
    while (static_cast<Index>(partials_.size()) < count) partials_.emplace_back(table_, columns_);
    std::atomic<Index> next{0};
    on_threads(count, workload.cycles, [&] {
      for (Index at; (at = next++) < count;) {
        partials_[at].add(block, rows * at / count, rows * (at + 1) / count, 1);
      }
    });
  }

  void copy_to(double* out) {
    for (; partials_.size() > 1; partials_.pop_back()) partials_[0].absorb(partials_.back());
    partials_[0].copy_to(out);
  }

 private:
  static constexpr Index kMostSharedValues = 1 << 22, kFewestRows = 64;

  const KernelTable& table_;
  Index columns_;
  std::vector<PartialGram> partials_;
};

}  // namespace fastcast
