// Owns the state of recursive least squares. After construction nothing here allocates.
#pragma once

#include <cmath>
#include <numeric>

#include "runtime/simulator.hpp"

namespace fastcast {

// RlsStart in fastcast/plans/factor.py documents these fields.
struct RlsStart {
  Buffer<double> triangle, floor, mean;
  double forgetting;
  Index floor_rows;
};

class LeastSquares {
 public:
  LeastSquares(const Simulator& simulator, RlsStart start)
      : state_(std::move(start)),
        terms_(simulator.program.features + 1),
        targets_(simulator.width()),
        taps_(simulator.program.inputs),
        row_(terms_ + targets_ + kWidestVector),
        weights_(terms_ * targets_) {}

  const double* triangle() const noexcept { return state_.triangle.data(); }

  // y and u are the current rows. Returns false, having changed nothing, if they are too large.
  bool learn(Simulator& simulator, const double* y, const double* u) noexcept {
    if (!fill_row(simulator, y, u)) return false;
    const DynamicsKernels& kernels = simulator.kernels();
    const RlsState rls{state_.triangle.data(), weights_.data(), terms_, targets_};
    if (!is_solved_) kernels.solve(rls);
    kernels.add_row(rls, row_.data(), 0, std::sqrt(state_.forgetting));
    for (Index i = 0; i < state_.floor_rows; ++i, next_floor_ = (next_floor_ + 1) % terms_) {
      const double* floor = state_.floor.data() + next_floor_ * terms_;
      std::copy_n(floor, terms_, row_.data());
      for (Index k = 0; k < targets_; ++k) {
        row_[terms_ + k] = std::inner_product(floor, floor + terms_, &weights_[k * terms_], 0.0);
      }
      kernels.add_row(rls, row_.data(), next_floor_, 1);
    }
    kernels.solve(rls);
    is_solved_ = true;
    write_readout(simulator);
    return true;
  }

 private:
  // Builds the centred row [1, features | targets]. Returns false if squaring it could overflow.
  bool fill_row(const Simulator& simulator, const double* y, const double* u) noexcept {
    const RowProgram<double>& program = simulator.program;
    double* tap = taps_.data();
    for (const Index offset : simulator.y_taps) *tap++ = y[offset];
    for (const Index offset : simulator.u_taps) *tap++ = u[offset];
    program.kernels().transform(program.view(), {taps_.data(), 1, program.inputs, 0, 1}, &row_[1],
                                0, nullptr);
    row_[0] = 1;
    for (Index k = 0; k < targets_; ++k) {
      row_[terms_ + k] = simulator.difference ? y[k] - y[k - targets_] : y[k];
    }
    bool can_be_squared = true;
    for (Index i = 1; i < terms_ + targets_; ++i)
      can_be_squared &= std::abs(row_[i] -= state_.mean[i - 1]) < 1e100;
    return can_be_squared;
  }

  void write_readout(Simulator& simulator) const noexcept {
    const Index features = terms_ - 1, skipped = simulator.program.has_bias;
    const double* mean = state_.mean.data();
    for (Index k = 0; k < targets_; ++k) {
      const double* weights = &weights_[k * terms_];
      const double shift =
          std::inner_product(mean + skipped, mean + features, weights + 1 + skipped, 0.0);
      simulator.set_weight(0, k, weights[0] + mean[features + k] - shift);
      for (Index j = 1; j < simulator.program.terms(); ++j)
        simulator.set_weight(j, k, weights[j + skipped]);
    }
  }

  RlsStart state_;
  Index terms_, targets_;
  Buffer<double> taps_, row_, weights_;
  Index next_floor_ = 0;
  bool is_solved_ = false;
};

}  // namespace fastcast
