// A dense layer in row form, used by the ELM's hidden layer and by every Transformer layer.
#pragma once

#include "kernels/activation.hpp"
#include "kernels/multiply.hpp"

namespace fastcast {
namespace {

constexpr Index kStripRows = 2 * kTileRows;

// Computes out = activation(x @ weights + bias), and returns whether all of it is finite.
template <class T>
bool dense(const Dense<T>& layer, Activation activation, const T* x, Index x_step, Index rows,
           T* out, Index out_step) {
  alignas(64) T strip[kStripRows * kPanel<T>];
  bool finite = true;
  with_activation<T>(activation, [&](auto function) {
    FiniteCheck<T> check;
    for (Index first = 0; first < layer.outputs; first += kPanel<T>) {
      const Index width = smaller(kPanel<T>, layer.outputs - first);
      for (Index row = 0; row < rows; row += kStripRows) {
        const Index height = smaller(kStripRows, rows - row);
        project_panel(layer, first, width, x + row * x_step, x_step, height, strip, kPanel<T>);
        for (Index i = 0; i < height; ++i) {
          T* to = out + (row + i) * out_step + first;
          for (Index j = 0; j < width; j += kLanes<T>) {
            FASTCAST_PREFETCH(to + j + rows * out_step);
            store_first(to + j, width - j, check(function(load(strip + i * kPanel<T> + j))));
          }
        }
      }
    }
    finite = check.all_finite();
  });
  return finite;
}

}  // namespace
}  // namespace fastcast
