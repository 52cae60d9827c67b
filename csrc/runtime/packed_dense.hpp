// Owns the weights of a dense layer, in the layout that Dense describes.
#pragma once

#include <algorithm>

#include "runtime/buffer.hpp"

namespace fastcast {

// Repacks a C-order matrix as panels of consecutive columns, followed by a vector of padding.
template <class T>
Buffer<T> in_panels(const T* values, Index rows, Index columns, Index panel) {
  Buffer<T> packed((columns + panel - 1) / panel * panel * rows + kWidestVector);
  for (Index first = 0; first < columns; first += panel) {
    for (Index i = 0; i < rows; ++i) {
      T* to = packed.data() + first * rows + i * panel;
      for (Index j = first; j < std::min(first + panel, columns); ++j)
        *to++ = values[i * columns + j];
    }
  }
  return packed;
}

template <class T>
class PackedDense {
 public:
  PackedDense() = default;

  // `weights` is (inputs, outputs), in C order.
  PackedDense(const T* weights, const T* bias, Index inputs, Index outputs, Index panel)
      : panels_(in_panels(weights, inputs, outputs, panel)),
        bias_(padded(bias, outputs, panel)),
        inputs_(inputs),
        outputs_(outputs) {}

  Dense<T> view() const { return view(0, outputs_); }

  // Views at most `most` outputs from `first`, which must start a panel.
  Dense<T> view(Index first, Index most) const {
    return {panels_.data() + first * inputs_, bias_.data() + first, inputs_,
            std::min(most, outputs_ - first)};
  }

 private:
  Buffer<T> panels_, bias_;
  Index inputs_ = 0, outputs_ = 0;
};

}  // namespace fastcast
