// A model inside a control loop. After construction nothing here allocates, locks or throws.
#pragma once

#include <cmath>
#include <numeric>
#include <optional>

#include "runtime/simulator.hpp"

namespace fastcast {

// A sliding buffer of the last `depth` rows of a signal, followed by room for the current row.
class History {
 public:
  History(Index depth, Index channels)
      : kept_(depth * channels),
        channels_(channels),
        at_(kept_),
        values_(2 * kept_ + 16 * channels + 1) {}

  double* current() noexcept { return values_.data() + at_; }
  double* oldest() noexcept { return current() - kept_; }
  Index kept() const noexcept { return kept_; }

  void commit() noexcept {
    at_ += channels_;
    if (at_ + channels_ < static_cast<Index>(values_.size())) return;
    std::copy_n(oldest(), kept_, values_.data());
    at_ = kept_;
  }

 private:
  Index kept_, channels_, at_;
  Buffer<double> values_;
};

// RlsStart in fastcast/plans/factor.py documents these fields.
struct RlsStart {
  Buffer<double> triangle, floor, mean;
  double forgetting;
  Index floor_rows;
};

// Callers write to input() and measurement(), and read output(). A call that returns false has
// changed nothing.
class Stepper {
 public:
  using Program = RowProgram<double>;

  Stepper(Simulator simulator, std::optional<Program> encoder, std::optional<Program> decoder,
          RlsStart start)
      : simulator_(std::move(simulator)),
        encoder_(std::move(encoder)),
        decoder_(std::move(decoder)),
        learning_(std::move(start)),
        y_(simulator_.y_depth, targets()),
        u_(simulator_.u_depth, simulator_.u_channels),
        full_(channels()),
        taps_(simulator_.program.inputs),
        row_(terms() + targets() + kWidestVector),
        weights_(terms() * targets()) {
    Index size = simulator_.kernels().workspace(simulator_.view(), 1);
    for (const auto* each : {&encoder_, &decoder_}) {
      if (*each) size = std::max(size, (*each)->kernels().score_workspace((*each)->view(), 1));
    }
    workspace_.resize(size);
  }

  Index channels() const noexcept { return decoder_ ? decoder_->outputs : targets(); }
  Index targets() const noexcept { return simulator_.program.outputs; }
  Index terms() const noexcept { return simulator_.program.features + 1; }
  const Simulator& simulator() const noexcept { return simulator_; }
  const double* learned() const noexcept { return has_learned_ ? weights_.data() : nullptr; }
  History& y() noexcept { return y_; }
  History& u() noexcept { return u_; }
  double* input() noexcept { return u_.current(); }
  double* measurement() noexcept { return encoder_ ? full_.data() : y_.current(); }
  const double* output() noexcept { return measurement(); }

  bool predict() noexcept {
    return simulator_.kernels().advance(simulator_.view(), y_.current(), input(),
                                        workspace_.data()) &&
           (!decoder_ || apply(*decoder_, y_.current(), full_.data()));
  }

  void commit() noexcept { y_.commit(), u_.commit(); }

  bool observe() noexcept {
    if (!encode()) return false;
    commit();
    return true;
  }

  bool learn() noexcept {
    if (!encode() || !fill_row()) return false;
    const DynamicsKernels& kernels = simulator_.kernels();
    const RlsState rls{learning_.triangle.data(), weights_.data(), terms(), targets()};
    if (!has_learned_) kernels.solve(rls);
    kernels.add_row(rls, row_.data(), 0, std::sqrt(learning_.forgetting));
    for (Index i = 0; i < learning_.floor_rows; ++i, next_floor_ = (next_floor_ + 1) % terms()) {
      const double* floor = learning_.floor.data() + next_floor_ * terms();
      std::copy_n(floor, terms(), row_.data());
      for (Index k = 0; k < targets(); ++k) {
        row_[terms() + k] = std::inner_product(floor, floor + terms(), &weights_[k * terms()], 0.0);
      }
      kernels.add_row(rls, row_.data(), next_floor_, 1);
    }
    kernels.solve(rls);
    has_learned_ = true;
    write_readout();
    commit();
    return true;
  }

 private:
  bool apply(const Program& program, const double* from, double* to) noexcept {
    return program.kernels().score(program.view(), {from, 1, program.inputs, 0, 1}, to, 0,
                                   workspace_.data());
  }

  bool encode() noexcept { return !encoder_ || apply(*encoder_, full_.data(), y_.current()); }

  // Builds the centred row [1, features | targets]. Returns false if squaring it could overflow.
  bool fill_row() noexcept {
    const Program& program = simulator_.program;
    double *y = y_.current(), *tap = taps_.data();
    for (const Index offset : simulator_.y_taps) *tap++ = y[offset];
    for (const Index offset : simulator_.u_taps) *tap++ = input()[offset];
    program.kernels().transform(program.view(), {taps_.data(), 1, program.inputs, 0, 1}, &row_[1],
                                0, nullptr);
    row_[0] = 1;
    for (Index k = 0; k < targets(); ++k) {
      row_[terms() + k] = simulator_.difference ? y[k] - y[k - targets()] : y[k];
    }
    bool can_be_squared = true;
    for (Index i = 1; i < terms() + targets(); ++i)
      can_be_squared &= std::abs(row_[i] -= learning_.mean[i - 1]) < 1e100;
    return can_be_squared;
  }

  void write_readout() noexcept {
    Program& program = simulator_.program;
    const Index features = program.features, skipped = program.has_bias;
    const double* mean = learning_.mean.data();
    for (Index k = 0; k < targets(); ++k) {
      const double* weights = &weights_[k * terms()];
      double* readout = &program.weight(0, k);
      readout[0] = weights[0] + mean[features + k] -
                   std::inner_product(mean + skipped, mean + features, weights + 1 + skipped, 0.0);
      for (Index j = 1; j < program.terms(); ++j) {
        readout[j * program.readout_width] = weights[j + skipped];
      }
    }
  }

  Simulator simulator_;
  std::optional<Program> encoder_, decoder_;
  RlsStart learning_;
  History y_, u_;
  Buffer<double> full_, taps_, row_, weights_, workspace_;
  Index next_floor_ = 0;
  bool has_learned_ = false;
};

}  // namespace fastcast
