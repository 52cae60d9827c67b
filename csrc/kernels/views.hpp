// Plain structs that the runtime passes to the kernels. They own nothing and have no methods, so no
// code is shared between instruction sets. Each family of kernels adds its own views.hpp.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fastcast {

using Index = std::int64_t;

enum class Activation { identity, relu, tanh, sigmoid, sin, cube };

// Steps count elements, and may be zero or negative.
template <class T>
struct Matrix {
  T* data;
  Index rows, columns, row_step, column_step;
};

// A weight matrix cut into panels of consecutive outputs, each stored as (inputs, panel width).
// Panels and bias are padded with zeros to a whole panel.
template <class T>
struct Dense {
  const T* panels;
  const T* bias;
  Index inputs, outputs;
};

// scaled = (x - center) * gain + offset, each padded to a whole vector.
template <class T>
struct Scaling {
  const T *center, *gain, *offset;
};

}  // namespace fastcast
