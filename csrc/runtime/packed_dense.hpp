// Owns the weights of a dense layer, in the layout that Dense describes.
#pragma once

#include <algorithm>

#include "runtime/buffer.hpp"

namespace fastcast {

template <class T>
class PackedDense {
 public:
  PackedDense() = default;

  // `weights` is (inputs, outputs), in C order.
  PackedDense(const T* weights, const T* bias, Index inputs, Index outputs, Index panel)
      : panels_((outputs + panel - 1) / panel * panel * inputs),
        bias_(padded(bias, outputs, panel)),
        inputs_(inputs),
        outputs_(outputs) {
    for (Index first = 0; first < outputs; first += panel) {
      for (Index i = 0; i < inputs; ++i) {
        std::copy_n(weights + i * outputs + first, std::min(panel, outputs - first),
                    panels_.data() + first * inputs + i * panel);
      }
    }
  }

  Dense<T> view() const { return {panels_.data(), bias_.data(), inputs_, outputs_}; }

 private:
  Buffer<T> panels_, bias_;
  Index inputs_ = 0, outputs_ = 0;
};

}  // namespace fastcast
