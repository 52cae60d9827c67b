// A predictive controller with its observer. After construction nothing here allocates, locks or
// throws.
#pragma once

#include <cmath>
#include <limits>

#include "runtime/stepper.hpp"

namespace fastcast {

// ControlPlan in fastcast/plans/control.py documents these fields.
struct ControlSettings {
  Index horizon, steps, channels, max_iterations;
  std::vector<Index> controls, measured;
  Buffer<double> by_control, by_output, offset, output, encoder;
  double unit, residual_rate;
};

// As STATUSES in fastcast/plans/control.py.
enum class Status { ok, out_of_reach, unconverged, no_measurement, diverged };

// Callers fill the public buffers before each call.
class Controller {
 public:
  Controller(Simulator model, Stepper observer, ControlSettings settings)
      : s(std::move(settings)),
        setpoint(s.steps * s.channels),
        preview(s.steps * s.measured.size()),
        measurement(s.channels),
        applied(model.u_channels),
        last(model.u_channels),
        residual(s.channels),
        plan(s.horizon * s.controls.size()),
        prediction(s.steps * s.channels),
        observer(std::move(observer)),
        model_(std::move(model)),
        y_((model_.y_depth + s.steps) * model_.width()),
        u_((model_.u_depth + s.steps) * model_.u_channels),
        held_(s.controls.size()),
        offset_(model_.width()),
        bias_(s.channels) {
    const Index inputs = model_.u_channels;
    for (const Index tap : model_.u_taps) {
      const Index lag = (inputs - 1 - tap) / inputs;
      const auto found = std::find(s.controls.begin(), s.controls.end(), tap + lag * inputs);
      taps_.push_back({lag, found == s.controls.end() ? -1 : found - s.controls.begin()});
    }
    workspace_.resize(kernels().workspace(model_.view(), problem()));
  }

  // Call this after writing `last`, `residual`, `plan` and the observer's state.
  void restart() noexcept {
    result = {}, status = Status::ok, elapsed_ = 0, is_blind_ = false;
    hold_measured();
    std::fill(prediction.begin(), prediction.end(), kMissing);
  }

  void hold_measured() noexcept {
    const Index count = s.measured.size();
    for (Index t = 0; t < s.steps; ++t) {
      for (Index k = 0; k < count; ++k) preview[t * count + k] = last[s.measured[k]];
    }
  }

  // Writes every input at one step of the plan.
  void inputs_at(Index t, double* to) const noexcept {
    const Index controls = s.controls.size(), measured = s.measured.size();
    const Index row = std::min(t, s.horizon - 1);
    for (Index k = 0; k < controls; ++k) to[s.controls[k]] = plan[row * controls + k];
    for (Index k = 0; k < measured; ++k) to[s.measured[k]] = preview[t * measured + k];
  }

  void solve() noexcept {
    const Index controls = s.controls.size(), n = plan.size();
    for (Index i = 0; elapsed_ && i < n - controls; ++i) {
      const Index later = i + elapsed_ * controls;
      plan[i] = plan[later < n ? later : n - controls + i % controls];
    }
    elapsed_ = 0;
    read_state();
    const ControlRun run{y_.data(),    u_.data(),       held_.data(), offset_.data(),
                         bias_.data(), setpoint.data(), plan.data(),  prediction.data()};
    result = kernels().solve(model_.view(), problem(), run, workspace_.data());
    if (result.diverged && !result.iterations)
      std::fill(prediction.begin(), prediction.end(), kMissing);
    status = result.diverged     ? Status::diverged
             : is_blind_         ? Status::no_measurement
             : !result.converged ? Status::unconverged
             : ends_on_target()  ? Status::ok
                                 : Status::out_of_reach;
  }

  // Values that are not finite, or are beyond the model's limit, count as missing.
  void observe() noexcept {
    const Index now = std::min(elapsed_, s.horizon - 1), controls = s.controls.size();
    for (Index k = 0; k < controls; ++k) last[s.controls[k]] = plan[now * controls + k];
    is_blind_ = false;
    for (Index i = 0; i < model_.u_channels; ++i) {
      if (std::isfinite(applied[i])) last[i] = applied[i];
      is_blind_ |= !std::isfinite(applied[i]);
    }
    std::copy(last.begin(), last.end(), observer.input());
    double* measured = observer.measurement();
    if (s.encoder.empty()) std::copy(measurement.begin(), measurement.end(), measured);
    if (!s.encoder.empty()) affine(s.encoder, measurement.data(), s.channels, measured);
    bool is_whole = true;
    for (Index k = 0; k < observer.channels(); ++k) {
      if (!(std::abs(measured[k]) <= model_.limit)) measured[k] = kMissing, is_whole = false;
    }
    if (is_whole && !s.encoder.empty()) follow_residual(measured);
    is_blind_ |= !is_whole;
    // The input joins the history even if no state survives it, so that it can leave again.
    if (!observer.observe()) observer.u().commit();
    elapsed_ = std::min(elapsed_ + 1, s.horizon);
    if (is_blind_) status = Status::no_measurement;
  }

  const ControlSettings s;
  Buffer<double> setpoint, preview, measurement, applied, last, residual, plan, prediction;
  Stepper observer;
  ControlResult result{};
  Status status = Status::ok;

 private:
  static constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();
  enum OutputRow { kLow, kHigh, kWeight, kPenalty, kSpread, kLeastTarget, kMostTarget, kBand };

  const ControlKernels& kernels() const noexcept { return model_.program.table->control; }
  const double* by_output(OutputRow row) const noexcept { return &s.by_output[row * s.channels]; }

  ControlProblem problem() const noexcept {
    const Index controls = s.controls.size();
    const auto u = [&](Index row) { return &s.by_control[row * controls]; };
    const double* penalty = by_output(kPenalty);
    return {s.horizon,
            s.steps,
            controls,
            s.channels,
            s.max_iterations,
            s.controls.data(),
            taps_.data(),
            s.output.data() + s.channels,
            {u(0), u(1), u(2), u(3), u(4), u(5), u(6)},
            {by_output(kLow), by_output(kHigh), by_output(kWeight), penalty, by_output(kSpread)},
            std::any_of(penalty, penalty + s.channels, [](double each) { return each > 0; }),
            s.unit};
  }

  // `map` is an intercept and then a row of weights for each of the n values.
  static void affine(const Buffer<double>& map, const double* from, Index n, double* to) noexcept {
    const Index count = map.size() / (n + 1);
    std::copy_n(map.data(), count, to);
    for (Index i = 0; i < n; ++i) {
      for (Index k = 0; k < count; ++k) to[k] += from[i] * map[(i + 1) * count + k];
    }
  }

  // Follows the part of the outputs that a reducer cannot represent.
  void follow_residual(const double* reduced) noexcept {
    affine(s.output, reduced, model_.width(), bias_.data());
    for (Index j = 0; j < s.channels; ++j)
      residual[j] += s.residual_rate * (measurement[j] - bias_[j] - residual[j]);
  }

  void read_state() noexcept {
    const double* state = observer.y().oldest();
    const Index disturbances = observer.channels();
    std::copy_n(state, model_.latent ? model_.latent : model_.y_depth * model_.width(), y_.data());
    const double* disturbance = state + observer.simulator().latent - disturbances;
    affine(s.offset, disturbance, disturbances, offset_.data());
    double* u = std::copy_n(observer.u().oldest(), observer.u().kept(), u_.data());
    for (Index t = 0; t < s.steps && !s.measured.empty(); ++t)
      inputs_at(t, u + t * model_.u_channels);
    for (std::size_t k = 0; k < held_.size(); ++k) held_[k] = last[s.controls[k]];
    for (Index j = 0; j < s.channels; ++j) {
      bias_[j] = s.output[j] + residual[j];
      const double least = by_output(kLeastTarget)[j], most = by_output(kMostTarget)[j];
      for (Index r = j; r < s.steps * s.channels; r += s.channels)
        setpoint[r] = std::clamp(setpoint[r], least, most);
    }
  }

  bool ends_on_target() const noexcept {
    for (Index j = 0, r = (s.steps - 1) * s.channels; j < s.channels; ++j, ++r) {
      if (std::abs(prediction[r] - setpoint[r]) > by_output(kBand)[j]) return false;
    }
    return true;
  }

  Simulator model_;
  std::vector<InputTap> taps_;
  Buffer<double> y_, u_, held_, offset_, bias_, workspace_;
  Index elapsed_ = 0;  // the ticks observed since the plan was made
  bool is_blind_ = false;
};

}  // namespace fastcast
