// Owns the arrays of a RowPlan, and runs it over threads.
#pragma once

#include <cmath>
#include <vector>

#include "runtime/dispatch.hpp"
#include "runtime/packed_dense.hpp"
#include "runtime/threads.hpp"

namespace fastcast {

template <class T>
struct RowProgram {
  const KernelTable* table = nullptr;
  Index inputs = 0, features = 0, outputs = 0, readout_width = 1;
  Buffer<T> center, gain, offset, readout;
  bool is_polynomial = false, has_bias = false;
  std::vector<Segment> segments;
  std::vector<Stem> stems;
  PackedDense<T> hidden;
  Activation activation = Activation::identity;

  const RowKernels<T>& kernels() const { return row_kernels<T>(*table); }

  RowPlan<T> view() const {
    const Polynomial polynomial{segments.data(), stems.data(), static_cast<Index>(segments.size()),
                                static_cast<Index>(stems.size()), has_bias};
    const bool formed = outputs >= std::max(kManyOutputs, kernels().lanes) &&
                        terms() < kLongStem * polynomial.stem_count;
    const Scaling<T> scaling{center.data(), gain.data(), offset.data()};
    return {inputs,     features, outputs,        scaling, is_polynomial, polynomial, hidden.view(),
            activation, 0,        readout.data(), terms(), readout_width, formed};
  }

  Index width() const { return outputs ? outputs : features; }
  Index terms() const { return features + !has_bias; }

  // `weights` is (terms, outputs), in C order.
  void set_readout(const T* weights, Index count) {
    outputs = count;
    readout_width = is_polynomial ? std::min(outputs, kernels().lanes) : 1;
    readout = in_panels(weights, terms(), outputs, readout_width);
  }

  T& weight(Index term, Index output) {
    const Index within = output % readout_width;
    return readout[(output - within) * terms() + term * readout_width + within];
  }

  // Estimates the cost, only to choose a thread count. Loading the weights costs about three rows.
  double cycles(Index rows) const {
    const double nodes = is_polynomial ? 0 : features - inputs;
    const double products = nodes * (inputs + 16) + 1.0 * features * outputs;
    return products * 1.5 / kernels().panel * (rows + 3) +
           rows * (inputs + width()) * sizeof(T) / 8.0;
  }

  // Returns whether the whole output is finite. The cuts between threads depend only on the shapes,
  // so the result is bitwise the same for any number of threads.
  bool run(Matrix<const T> x, T* out, Index out_step, Index threads) const {
    const RowPlan<T> model = view();
    const Workload workload{cycles(x.rows), threads};
    if (x.rows < 2 * kernels().panel && workload.cycles > 2 * kCyclesPerThread) {
      if (is_polynomial && outputs > readout_width) return by_outputs(x, out, out_step, workload);
      if (model.hidden.outputs > 2 * kernels().panel) return by_nodes(x, out, out_step, workload);
    }
    // The rounding of a score depends on the row's place in its tile, so cuts fall between tiles.
    const Index grain = outputs || x.rows > 8 * kernels().panel ? kernels().panel : 4;
    return parallel_ranges<T>(x.rows, grain, workload, workspace_for(model, x.rows),
                              [&](Index first, Index last, T* workspace) {
                                return apply(model, rows_of(x, first, last), out + first * out_step,
                                             out_step, workspace);
                              });
  }

 private:
  static constexpr Index kMostSlices = 8;
  // Horner's rule pays for each stem again for each output. Forming the monomials once is cheaper
  // from so many outputs on, unless there are so many terms to a stem.
  static constexpr Index kManyOutputs = 16, kLongStem = 4;

  bool apply(const RowPlan<T>& model, Matrix<const T> x, T* out, Index out_step,
             T* workspace) const {
    return (outputs ? kernels().score : kernels().transform)(model, x, out, out_step, workspace);
  }

  Index workspace_for(const RowPlan<T>& model, Index rows) const {
    return outputs ? kernels().score_workspace(model, rows) : 0;
  }

  // With too few rows to split, each thread scores some of a polynomial's outputs.
  bool by_outputs(Matrix<const T> x, T* out, Index out_step, Workload workload) const {
    return parallel_ranges<T>(outputs, readout_width, workload, workspace_for(view(), x.rows),
                              [&](Index first, Index last, T* workspace) {
                                RowPlan<T> slice = view();
                                slice.outputs = last - first;
                                slice.readout += first * slice.terms;
                                return apply(slice, x, out + first, out_step, workspace);
                              });
  }

  // With too few rows to split, each thread takes some of an ELM's nodes. Sums are added in order.
  bool by_nodes(Matrix<const T> x, T* out, Index out_step, Workload workload) const {
    const Index nodes = features - inputs, panel = kernels().panel, scores = x.rows * outputs;
    const Index most =
        std::min(kMostSlices, static_cast<Index>(workload.cycles / kCyclesPerThread));
    const Index size = (nodes / most / panel + 1) * panel, slices = (nodes + size - 1) / size;
    Scratch<T> partial(slices * scores);
    const auto run_slices = [&](Index first, Index last, T* workspace) {
      bool finite = true;
      for (Index at = first; at < last; ++at) {
        RowPlan<T> slice = view();
        slice.first_node = at * size;
        slice.hidden = hidden.view(at * size, size);
        finite &= outputs ? apply(slice, x, partial.data() + at * scores, outputs, workspace)
                          : apply(slice, x, out, out_step, workspace);
      }
      return finite;
    };
    const Index room = outputs ? workspace_for(view(), x.rows) : x.rows * inputs;
    bool finite = parallel_ranges<T>(slices, 1, workload, room, run_slices);
    for (Index row = 0; row < x.rows; ++row) {
      for (Index k = 0; k < outputs; ++k) {
        T sum = 0;
        for (Index at = 0; at < slices; ++at)
          sum += partial.data()[at * scores + row * outputs + k];
        finite &= std::isfinite(out[row * out_step + k] = sum);
      }
    }
    return finite;
  }
};

}  // namespace fastcast
