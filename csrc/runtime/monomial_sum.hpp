// Accumulates the Gram matrix of a full polynomial and its targets, from its distinct entries.
//
// Write a monomial of degree up to p as p sorted factors, where 0 stands for the constant. An entry
// of the Gram matrix depends only on the 2p factors of its two monomials, so it equals the entry
// for the lowest p of them and the highest p. With rows sorted by their last factor and columns by
// their first, those entries form a staircase. The targets come first on both sides.
#pragma once

#include <numeric>

#include "runtime/gram_sum.hpp"

namespace fastcast {

class MonomialSum {
 public:
  // `scaling` is the rows center, gain and offset.
  MonomialSum(const KernelTable& table, const double* scaling, Index inputs, Index degree,
              Index targets)
      : kernels_(table.gram),
        panel_(table.rows64.panel),
        inputs_(inputs),
        degree_(degree),
        targets_(targets),
        scaling_(padded(scaling, 3 * inputs)) {
    count_monomials();
    list_monomials();
    build_stairs();
  }

  Index inputs() const { return inputs_; }
  Index targets() const { return targets_; }
  Index columns() const { return targets_ + monomials(); }

  // The rows are cut into parts by their shape alone, so the thread count changes no bit. Any
  // further threads share the stairs of a part.
  void add(const GramBlock& block, Index threads) {
    const Index rows = block.left.rows, size = starts_.back() * panel_;
    const Index parts =
        std::clamp<Index>(std::min(rows / kFewestRows, kMostPartialValues / size), 1, kMostParts);
    while (static_cast<Index>(partials_.size()) < parts) partials_.emplace_back(size);
    const Staircase stairs = view();
    const Workload workload{1.5 * rows * size / panel_, threads};
    const Index count = workload.threads(parts * stairs.count), shares = (count - 1) / parts + 1;
    std::atomic<Index> next{0};
    on_threads(count, workload.cycles, [&] {
      Scratch<double> workspace(kernels_.staircase_workspace(stairs));
      for (Index at; (at = next++) < parts * shares;) {
        const Index part = at / shares;
        kernels_.add_stairs(stairs, rows_of(block, rows * part / parts, rows * (part + 1) / parts),
                            at % shares, shares, partials_[part].data(), workspace.data());
      }
    });
  }

  // Writes the whole symmetric matrix of [the monomials but the constant, the targets, 1].
  void copy_to(double* out) const {
    Buffer<double> sums(starts_.back() * panel_);
    for (const Buffer<double>& partial : partials_) {
      std::transform(sums.begin(), sums.end(), partial.begin(), sums.begin(), std::plus{});
    }
    const Index size = columns();
    const auto put = [&](Index i, Index j, Index row, Index column) {
      const Index at = padding() + column;
      out[i * size + j] = out[j * size + i] =
          sums[(starts_[at / panel_] + row) * panel_ + at % panel_];
    };
    const auto place = [&](Index m) { return m ? m - 1 : size - 1; };
    std::vector<Index> both(2 * degree_);
    for (Index a = 0; a < monomials(); ++a) {
      for (Index b = a; b < monomials(); ++b) {
        std::merge(factors(a), factors(a + 1), factors(b), factors(b + 1), both.begin());
        put(place(a), place(b), targets_ + rank(both.data()),
            targets_ + by_rank_[rank(both.data() + degree_)]);
      }
    }
    const Index first_target = monomials() - 1;
    for (Index k = 0; k < targets_; ++k) {
      for (Index m = 0; m < monomials(); ++m) put(first_target + k, place(m), k, targets_ + m);
      for (Index j = k; j < targets_; ++j) put(first_target + k, first_target + j, k, j);
    }
  }

 private:
  // A part should repay zeroing and adding up its sums, and all their sums should take little room.
  static constexpr Index kFewestRows = 1024, kMostParts = 8, kMostPartialValues = 1 << 19;

  // How many sorted lists of `length` factors have every factor below `bound`.
  Index lists(Index length, Index bound) const { return lists_[length * (inputs_ + 2) + bound]; }
  Index monomials() const { return lists(degree_, inputs_ + 1); }
  const Index* factors(Index m) const { return factors_.data() + m * degree_; }
  // The first stair is the lowest, so the unused columns cost least there.
  Index padding() const { return (panel_ - columns() % panel_) % panel_; }

  // A monomial's place when they are sorted from the last factor to the first.
  Index rank(const Index* sorted) const {
    Index before = 0;
    for (Index i = 0; i < degree_; ++i) before += lists(i + 1, sorted[i]);
    return before;
  }

  void count_monomials() {
    lists_.assign(inputs_ + 2, 1);
    for (Index length = 1; length <= degree_; ++length) {
      lists_.push_back(0);
      for (Index bound = 1; bound < inputs_ + 2; ++bound) {
        lists_.push_back(lists_.back() + lists(length - 1, bound));
      }
    }
  }

  // Sorted from the first factor to the last, they are in the order of the features.
  void list_monomials() {
    by_rank_.resize(monomials());
    products_.resize(monomials());
    // A leading 0 makes the first `degree_` of these the parent, which lacks the last factor.
    std::vector<Index> list(1 + degree_, 0);
    for (Index m = 0; m < monomials(); ++m) {
      factors_.insert(factors_.end(), list.begin() + 1, list.end());
      by_rank_[rank(&list[1])] = m;
      products_[rank(&list[1])] = {rank(&list[0]), list.back() - 1};
      const auto rising = std::lower_bound(list.begin(), list.end(), inputs_) - 1;
      std::fill(rising, list.end(), Index{*rising + 1});
    }
  }

  void build_stairs() {
    columns_.resize(padding() + targets_);
    std::iota(columns_.begin() + padding(), columns_.end(), 0);
    for (Index m = 0; m < monomials(); ++m) columns_.push_back(targets_ + rank(factors(m)));
    starts_.push_back(0);
    for (Index end = panel_ - padding(); end <= columns(); end += panel_) {
      const Index last = end - 1 - targets_;
      const Index height = last < 0 ? 0 : lists(degree_, factors(last)[0] + 1);
      starts_.push_back(starts_.back() + targets_ + height);
    }
  }

  Staircase view() const {
    const Scaling<double> scaling{&scaling_[0], &scaling_[inputs_], &scaling_[2 * inputs_]};
    return {scaling,         inputs_,          targets_,
            monomials(),     products_.data(), static_cast<Index>(starts_.size()) - 1,
            columns_.data(), starts_.data()};
  }

  GramKernels kernels_;
  Index panel_, inputs_, degree_, targets_;
  Buffer<double> scaling_;
  std::vector<Index> lists_, factors_, by_rank_, columns_, starts_;
  std::vector<Product> products_;
  std::vector<Buffer<double>> partials_;
};

}  // namespace fastcast
