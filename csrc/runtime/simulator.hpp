// Owns the arrays of a Dynamics, and runs it over threads.
#pragma once

#include "runtime/row_program.hpp"

namespace fastcast {

struct Simulator {
  RowProgram<double> program;
  std::vector<Index> y_taps, u_taps;
  Index u_channels, y_depth, u_depth;
  bool difference;
  double limit;

  const DynamicsKernels& kernels() const { return program.table->dynamics; }

  Dynamics view() const {
    return {program.view(), y_taps.data(), u_taps.data(), static_cast<Index>(y_taps.size()),
            u_channels,     y_depth,       u_depth,       difference,
            limit};
  }

  void run(const SimulationBatch& all, Index threads) const {
    const Dynamics dynamics = view();
    const Index count = all.out.rows;
    const Workload workload{2 * all.steps * program.cycles(count), threads};
    parallel_ranges<double>(
        count, program.kernels().panel, workload, kernels().workspace(dynamics, count),
        [&](Index first, Index last, double* workspace) {
          const auto some = [&](auto matrix) { return rows_of(matrix, first, last); };
          kernels().simulate(dynamics,
                             {some(all.y_past), some(all.u_past), some(all.u), some(all.out),
                              all.valid_steps + first, all.steps},
                             workspace);
          return true;
        });
  }
};

}  // namespace fastcast
