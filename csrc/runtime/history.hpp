// A sliding buffer of the last `depth` rows of a signal, followed by room for the current row.
#pragma once

#include <algorithm>

#include "runtime/buffer.hpp"

namespace fastcast {

class History {
 public:
  History(Index depth, Index channels)
      : kept_(depth * channels),
        channels_(channels),
        at_(kept_),
        values_(2 * kept_ + 16 * channels + 1) {}

  double* current() noexcept { return values_.data() + at_; }
  double* oldest() noexcept { return current() - kept_; }
  Index kept() const noexcept { return kept_; }

  void commit() noexcept {
    at_ += channels_;
    if (at_ + channels_ < static_cast<Index>(values_.size())) return;
    std::copy_n(oldest(), kept_, values_.data());
    at_ = kept_;
  }

 private:
  Index kept_, channels_, at_;
  Buffer<double> values_;
};

}  // namespace fastcast
