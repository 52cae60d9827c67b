// A model inside a control loop. After construction nothing here allocates, locks or throws.
#pragma once

#include <optional>

#include "runtime/filter.hpp"
#include "runtime/least_squares.hpp"

namespace fastcast {

// Callers write to input() and measurement(), and read output(). A call that returns false has
// changed nothing.
//
// A latent state is estimated by the filter. A lagged model's state is its measurements; if it
// learns by the filter, that follows a second, filtered history from the first `learn` on.
class Stepper {
 public:
  using Program = RowProgram<double>;

  Stepper(Simulator simulator, std::optional<Program> encoder, std::optional<Program> decoder,
          std::optional<RlsStart> rls, std::optional<FilterStart> filter)
      : simulator_(std::move(simulator)),
        encoder_(std::move(encoder)),
        decoder_(std::move(decoder)),
        y_(simulator_.y_depth, simulator_.width()),
        filtered_(y_),
        u_(simulator_.u_depth, simulator_.u_channels),
        full_(channels()) {
    if (rls) rls_.emplace(simulator_, std::move(*rls));
    if (filter) filter_.emplace(simulator_, std::move(*filter));
    Index size = simulator_.kernels().workspace(simulator_.view(), 1);
    for (const auto* each : {&encoder_, &decoder_}) {
      if (*each) size = std::max(size, (*each)->kernels().score_workspace((*each)->view(), 1));
    }
    workspace_.resize(size);
  }

  Index channels() const noexcept {
    return decoder_ ? decoder_->outputs : simulator_.width() - simulator_.latent;
  }
  bool is_latent() const noexcept { return simulator_.latent; }
  bool has_learned() const noexcept { return has_learned_; }
  const Simulator& simulator() const noexcept { return simulator_; }
  std::optional<Filter>& filter() noexcept { return filter_; }
  const std::optional<LeastSquares>& least_squares() const noexcept { return rls_; }
  History& y() noexcept { return y_; }
  History& u() noexcept { return u_; }
  double* input() noexcept { return u_.current(); }
  double* measurement() noexcept { return encoder_ || is_latent() ? full_.data() : y_.current(); }
  const double* output() noexcept {
    return decoder_ ? full_.data() : y_.current() + simulator_.latent;
  }

  // Call this after writing a new history.
  void restart() noexcept {
    if (!filter_) return;
    filter_->restart();
    std::copy_n(y_.oldest(), y_.kept(), filtered_.oldest());
  }

  bool predict() noexcept {
    return advance(y_) && (!decoder_ || apply(*decoder_, y_.current(), full_.data()));
  }

  // Records the row that `predict` has just written.
  void commit() noexcept {
    if (is_latent() && filter_->step(simulator_, y_, input(), nullptr, false)) return u_.commit();
    if (follows_filtered()) follow(nullptr, false);
    y_.commit(), u_.commit();
  }

  bool observe() noexcept { return record(false); }
  bool learn() noexcept { return (rls_ || (filter_ && filter_->can_learn())) && record(true); }

 private:
  bool follows_filtered() const noexcept { return !is_latent() && filter_ && has_learned_; }

  bool advance(History& history) noexcept {
    return simulator_.kernels().advance(simulator_.view(), history.current(), input(),
                                        workspace_.data());
  }

  bool apply(const Program& program, const double* from, double* to) noexcept {
    return program.kernels().score(program.view(), {from, 1, program.inputs, 0, 1}, to, 0,
                                   workspace_.data());
  }

  bool is_within_limit(const double* measured) const noexcept {
    return std::none_of(measured, measured + simulator_.width() - simulator_.latent,
                        [&](double value) { return std::abs(value) > simulator_.limit; });
  }

  bool record(bool learns) noexcept {
    if (encoder_ && !apply(*encoder_, full_.data(), y_.current())) return false;
    if (is_latent()) {
      if (!is_within_limit(full_.data()) || !estimate(learns)) return false;
    } else {
      if (learns && !learn_lagged()) return false;
      if (!learns && follows_filtered())
        follow(is_within_limit(y_.current()) ? y_.current() : nullptr, false);
      y_.commit();
    }
    has_learned_ |= learns;
    u_.commit();
    return true;
  }

  // An estimate that has diverged starts again from the mean state.
  bool estimate(bool learns) noexcept {
    if (filter_->step(simulator_, y_, input(), full_.data(), learns)) return true;
    std::copy_n(filter_->start().mean.data(), y_.kept(), filtered_.oldest());
    if (!advance(filtered_)) return false;
    std::copy_n(filtered_.oldest(), y_.kept(), y_.oldest());
    filter_->restart();
    return filter_->step(simulator_, y_, input(), full_.data(), learns);
  }

  bool learn_lagged() noexcept {
    if (rls_) return rls_->learn(simulator_, y_.current(), input());
    if (!is_within_limit(y_.current())) return false;
    if (!has_learned_) restart();
    return follow(y_.current(), true);
  }

  // A filtered history that has diverged starts again from the measured one.
  bool follow(const double* measured, bool learns) noexcept {
    if (filter_->step(simulator_, filtered_, input(), measured, learns)) return true;
    if (learns && !predicts_from_measurements()) return false;
    restart();
    return filter_->step(simulator_, filtered_, input(), measured, learns);
  }

  // Uses the filtered history's current row as room for the measurement.
  bool predicts_from_measurements() noexcept {
    std::copy_n(y_.current(), simulator_.width(), filtered_.current());
    const bool bounded = advance(y_);
    std::copy_n(filtered_.current(), simulator_.width(), y_.current());
    return bounded;
  }

  Simulator simulator_;
  std::optional<Program> encoder_, decoder_;
  std::optional<LeastSquares> rls_;
  std::optional<Filter> filter_;
  History y_, filtered_, u_;
  Buffer<double> full_, workspace_;
  bool has_learned_ = false;
};

}  // namespace fastcast
