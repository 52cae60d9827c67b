// ELM scores, which keep the hidden layer in the first-level cache.
#pragma once

#include "kernels/dense.hpp"
#include "kernels/rows/views.hpp"

namespace fastcast {
namespace {

constexpr Index kNodeBlock = 48;
// With few inputs a tile is soon done, and a low one leaves registers for the next to start early.
constexpr Index kLowTileRows = 4, kMostLowTileInputs = 64;

// Scores a tile in lane form: x is (inputs, Vectors * lanes) and y (outputs, Vectors * lanes).
template <int Vectors, class T>
void score_elm_lanes(const RowPlan<T>& model, const T* x, T* y) {
  constexpr Index width = Vectors * kLanes<T>;
  static_assert(kPanel<T> % kTileRows == 0 && kNodeBlock % kTileRows == 0 &&
                kTileRows % kLowTileRows == 0);
  const Dense<T>& layer = model.hidden;
  const Index inputs = model.inputs, step = model.terms;
  const T* node_readout = model.readout + 1 + inputs + model.first_node;
  multiply<Vectors>(
      Operands<T>{model.readout + 1, step, 1, x, width, model.first_node ? 0 : inputs},
      model.outputs,
      [&](Index k, int) { return Vector<T>(model.first_node ? 0 : model.readout[k * step]); },
      [=](Index k, int v, Vector<T> sum) { store(y + k * width + v * kLanes<T>, sum); });

  const bool low = Vectors > 1 && inputs <= kMostLowTileInputs && layer.outputs >= kNodeBlock;
  const Index height = low ? kLowTileRows : kTileRows;
  alignas(64) T hidden[kNodeBlock * width];
  for (Index first = 0; first < layer.outputs; first += kNodeBlock) {
    const Index nodes = smaller(kNodeBlock, layer.outputs - first);
    for (Index at = 0; at < nodes; at += height) {
      const Index node = first + at, within = node % kPanel<T>;
      const T* weights = layer.panels + (node - within) * inputs + within;
      const T* bias = layer.bias + node;
      T* to = hidden + at * width;
      multiply<Vectors>(
          Operands<T>{weights, 1, kPanel<T>, x, width, inputs}, smaller(height, nodes - at),
          [=](Index i, int) { return Vector<T>(bias[i]); },
          [=](Index i, int v, Vector<T> sum) { store(to + i * width + v * kLanes<T>, sum); });
    }
    activate(model.activation, hidden, 0, 1, nodes * Vectors);
    multiply_add<T>({node_readout + first, step, 1, hidden, width, nodes}, model.outputs, Vectors,
                    y, width, y, width);
  }
}

// Scores a few rows, vectorised over the nodes. Each row of x has room for them after its inputs.
template <class T>
void score_elm_rows(const RowPlan<T>& model, T* x, Index rows, T* y) {
  const Index inputs = model.inputs, nodes = model.hidden.outputs, step = inputs + nodes;
  dense(model.hidden, model.activation, x, step, rows, x + inputs, step);
  const Index skipped = model.first_node ? inputs : 0;
  for (Index k = 0; k < model.outputs; k += 4) {
    const T* readout = model.readout + k * model.terms;
    for (Index i = 0; i < rows; ++i) {
      T* sums = y + i * model.outputs + k;
      with_constant<4>(model.outputs - k, [&](auto count) {
        dots<count()>(readout + 1 + skipped + model.first_node, model.terms, x + i * step + skipped,
                      step - skipped, sums);
        for (int j = 0; !model.first_node && j < count(); ++j) sums[j] += readout[j * model.terms];
      });
    }
  }
}

}  // namespace
}  // namespace fastcast
