// Owns the arrays of a Transition, and runs it over threads.
#pragma once

#include "runtime/row_program.hpp"

namespace fastcast {

struct Simulator {
  RowProgram<double> program;
  std::vector<Index> y_taps, u_taps;
  Index u_channels, y_depth, u_depth, latent;
  bool difference;
  double limit;
  Buffer<double> readout = readout_by_terms();

  const DynamicsKernels& kernels() const { return program.table->dynamics; }
  Index width() const { return program.outputs; }

  Transition view() const {
    return {program.view(), y_taps.data(), u_taps.data(),  static_cast<Index>(y_taps.size()),
            u_channels,     y_depth,       u_depth,        latent,
            difference,     limit,         readout.data(), padded_width()};
  }

  double weight(Index term, Index output) const { return readout[term * padded_width() + output]; }

  void set_weight(Index term, Index output, double value) {
    program.weight(term, output) = readout[term * padded_width() + output] = value;
  }

  void run(const SimulationBatch& all, Index threads) const {
    const Transition transition = view();
    const Index count = all.out.rows;
    const Workload workload{2 * all.steps * program.cycles(count), threads};
    parallel_ranges<double>(
        count, program.kernels().panel, workload, kernels().workspace(transition, count),
        [&](Index first, Index last, double* workspace) {
          const auto some = [&](auto matrix) { return rows_of(matrix, first, last); };
          kernels().simulate(transition,
                             {some(all.y_past), some(all.u_past), some(all.u), some(all.out),
                              all.valid_steps + first, all.steps},
                             workspace);
          return true;
        });
  }

  Index padded_width() const {
    const Index lanes = program.kernels().lanes;
    return (width() + lanes - 1) / lanes * lanes;
  }

  Buffer<double> readout_by_terms() {
    Buffer<double> rows(program.terms() * padded_width());
    for (Index term = 0; term < program.terms(); ++term) {
      for (Index k = 0; k < width(); ++k) rows[term * padded_width() + k] = program.weight(term, k);
    }
    return rows;
  }
};

}  // namespace fastcast
