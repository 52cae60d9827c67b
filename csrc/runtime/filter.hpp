// Owns the state of an extended Kalman filter. After construction nothing here allocates.
#pragma once

#include "runtime/history.hpp"
#include "runtime/simulator.hpp"

namespace fastcast {

// FilterStart in fastcast/plans/learning.py documents these fields.
struct FilterStart {
  Buffer<double> process, measurement, mean, variance, weights, first;
  double rate;
};

// The recent level of an output is a mean over about 200 rows, which leaves little of its noise.
constexpr double kLevelRate = 0.005;

class Filter {
 public:
  Filter(const Simulator& simulator, FilterStart start)
      : start_(std::move(start)),
        past_(simulator.y_depth * simulator.width()),
        states_(past_ + simulator.width()),
        weights_(start_.weights.empty() ? 0 : simulator.width() * simulator.program.terms()),
        stride_((states_ + weights_ + kWidestVector - 1) / kWidestVector * kWidestVector),
        size_(states_),
        covariance_((states_ + weights_) * stride_),
        change_(weights_),
        predicted_(simulator.width() - simulator.latent),
        level_(start_.mean.begin() + simulator.latent, start_.mean.end()),
        workspace_(simulator.kernels().filter_workspace(simulator.view(), stride_)) {}

  bool can_learn() const noexcept { return weights_; }
  bool has_learned() const noexcept { return size_ > states_; }
  const double* predicted() const noexcept { return predicted_.data(); }
  const FilterStart& start() const noexcept { return start_; }
  Matrix<double> state_covariance() noexcept { return block(0, past_); }
  Matrix<double> weight_covariance() noexcept {
    return block(has_learned() ? states_ : 0, size_ - states_);
  }

  // Forgets what was known of the state, but not of the weights.
  void restart() noexcept {
    const Index width = states_ - past_;
    std::fill_n(covariance_.data(), states_ * stride_, 0.0);
    for (Index i = states_; i < size_; ++i) std::fill_n(&at(i, 0), states_, 0.0);
    for (Index i = 0; i < past_; ++i) at(i, i) = start_.variance[i % width];
  }

  // Adds the weights to what is estimated.
  void start_learning() noexcept {
    size_ = states_ + weights_;
    add_to_weights(start_.first, 1);
  }

  // `measured` may be null. Returns false, with the history as it was, if the prediction diverged.
  bool step(Simulator& simulator, History& y, const double* u, const double* measured,
            bool learns) noexcept {
    const Transition view = simulator.view();
    if (learns && !has_learned()) {
      if (!simulator.kernels().advance(view, y.current(), u, workspace_.data())) return false;
      start_learning();
    }
    const FilterState state{covariance_.data(),
                            size_,
                            stride_,
                            start_.process.data(),
                            start_.measurement.data(),
                            learns ? change_.data() : nullptr,
                            &surprise_};
    if (!simulator.kernels().filter_step(view, state, y.current(), u, measured, predicted_.data(),
                                         workspace_.data())) {
      return false;
    }
    y.commit();
    if (learns) adopt_change(simulator);
    if (learns && brings_news(measured)) forget();
    return true;
  }

 private:
  double& at(Index row, Index column) noexcept { return covariance_[row * stride_ + column]; }

  Matrix<double> block(Index first, Index n) noexcept {
    return {&at(first, first), n, n, stride_, 1};
  }

  void adopt_change(Simulator& simulator) noexcept {
    const Index terms = simulator.program.terms();
    double* change = change_.data();
    for (Index k = 0; k < simulator.width(); ++k) {
      for (Index j = 0; j < terms; ++j, *change++ = 0)
        simulator.set_weight(j, k, simulator.weight(j, k) + *change);
    }
  }

  // Whether an output is predicted further from its recent level than noise would put it, since the
  // plant moves or the model is off. Weights that forget at rest wander, and nothing draws them
  // back.
  bool brings_news(const double* measured) noexcept {
    bool found = false;
    for (std::size_t k = 0; measured && k < level_.size(); ++k) {
      if (measured[k] != measured[k]) continue;
      const double apart = predicted_[k] - level_[k];
      found |= apart * apart > start_.measurement[k];
      level_[k] += kLevelRate * (measured[k] - level_[k]);
    }
    return found;
  }

  // The weights' covariance drifts toward that of a single training row, and never passes it.
  void forget() noexcept {
    if (start_.rate == 0) return;
    for (double& value : covariance_) value *= 1 - start_.rate;
    add_to_weights(start_.weights, start_.rate);
  }

  void add_to_weights(const Buffer<double>& matrix, double share) noexcept {
    for (Index i = 0; i < weights_; ++i) {
      double* to = &at(states_ + i, states_);
      const double* from = &matrix[i * weights_];
      for (Index j = 0; j < weights_; ++j) to[j] += share * from[j];
    }
  }

  FilterStart start_;
  Index past_, states_, weights_, stride_, size_;
  Buffer<double> covariance_, change_, predicted_, level_, workspace_;
  double surprise_ = 1;
};

}  // namespace fastcast
