// Owns the arrays of a RowModel, and runs it over threads.
#pragma once

#include <vector>

#include "runtime/dispatch.hpp"
#include "runtime/packed_dense.hpp"
#include "runtime/threads.hpp"

namespace fastcast {

template <class T>
Matrix<T> rows_of(const Matrix<T>& m, Index first, Index last) {
  return {m.data + first * m.row_step, last - first, m.columns, m.row_step, m.column_step};
}

template <class T>
struct RowProgram {
  const Table* table = nullptr;
  Index inputs = 0, features = 0, outputs = 0;
  Buffer<T> center, gain, offset, readout;
  bool is_polynomial = false, has_bias = false;
  std::vector<Run> runs;
  std::vector<Stem> stems;
  PackedDense<T> hidden;
  Activation activation = Activation::identity;

  const RowKernels<T>& kernels() const { return row_kernels<T>(*table); }

  RowModel<T> view() const {
    const Polynomial polynomial{runs.data(), stems.data(), static_cast<Index>(runs.size()),
                                static_cast<Index>(stems.size()), has_bias};
    const Scaling<T> scaling{center.data(), gain.data(), offset.data()};
    return {inputs,     features,      outputs,    scaling,       is_polynomial,
            polynomial, hidden.view(), activation, readout.data()};
  }

  Index width() const { return outputs ? outputs : features; }

  // A rough cost, which only decides whether threads are worth starting.
  double cycles_per_row() const {
    const double nodes = is_polynomial ? 0 : features - inputs;
    const double products = nodes * (inputs + 16) + 1.0 * features * outputs;
    return (products * 1.5 / kernels().panel) + (inputs + width()) * sizeof(T) / 8.0;
  }

  // Says whether all that it wrote is finite. Ranges start on tile boundaries, so that the number
  // of threads changes no bit.
  bool run(Matrix<const T> x, T* out, Index out_step, Index threads) const {
    const RowModel<T> model = view();
    const auto some_rows = [&](Index first, Index last, T* workspace) {
      const Matrix<const T> part = rows_of(x, first, last);
      T* to = out + first * out_step;
      return outputs ? kernels().score(model, part, to, out_step, workspace)
                     : kernels().transform(model, part, to, out_step);
    };
    return parallel_ranges<T>(x.rows, kernels().panel,
                              threads_worth(x.rows * cycles_per_row(), threads),
                              outputs ? kernels().score_workspace(model, x.rows) : 0, some_rows);
  }
};

}  // namespace fastcast
