// Owns a Transformer's weights and workspaces, and runs it over threads.
#pragma once

#include <array>
#include <deque>

#include "runtime/packed_dense.hpp"
#include "runtime/table.hpp"
#include "runtime/threads.hpp"

namespace fastcast {

class TransformerProgram {
 public:
  TransformerProgram(const KernelTable& table, const TransformerShape& shape, const double* mean,
                     const double* scale, const float* positions, float epsilon)
      : kernels_(table.transformer),
        panel_(table.rows32.panel),
        shape_(shape),
        scale_(scale, scale + shape.channels),
        positions_(padded(positions, (shape.past_tokens + shape.future_tokens) * shape.width)),
        epsilon_(epsilon),
        group_(std::clamp<Index>(kCachedFloats / kernels_.workspace(shape, 1), 1, 8)) {
    for (Index i = 0; i < shape.lookback * shape.channels; ++i) {
      mean_.push_back(mean[i % shape.channels]);
      gain_.push_back(1 / scale[i % shape.channels]);
    }
  }

  const TransformerShape& shape() const { return shape_; }

  // Layers are added in the order that they run. `weights` is (inputs, outputs).
  void add_dense(const float* weights, const float* bias, Index inputs, Index outputs) {
    layers_.push_back(dense_.emplace_back(weights, bias, inputs, outputs, panel_).view());
    cycles_ += 1.5 * inputs * outputs * shape_.past_tokens / panel_;
  }

  void add_norm(const float* gain, const float* bias, Index width) {
    const float* kept_gain = norms_.emplace_back(padded(gain, width)).data();
    layers_.push_back({kept_gain, norms_.emplace_back(padded(bias, width)).data(), 0, width});
  }

  // Returns whether the result is finite. Each window's result is independent of the batch.
  bool run(const TransformerBatch& all, Index threads) {
    const TransformerPlan plan{shape_,       mean_.data(),      scale_.data(),
                               gain_.data(), positions_.data(), layers_.data(),
                               epsilon_};
    const Workload workload{all.count * cycles_, threads};
    threads = workload.threads(all.count);
    Ranges ranges(all.count, std::min(group_, all.count / threads), 2 * threads);
    std::atomic<bool> finite{true};
    on_threads(threads, workload.cycles, [&] {
      const Lease workspace(*this);
      for (Index first, last; ranges.next(first, last);) {
        for (Index w = first; w < last; w += group_) {
          const TransformerBatch some{all.past + w * shape_.lookback * shape_.channels,
                                      all.future + w * shape_.horizon * shape_.known,
                                      all.out + w * shape_.horizon * shape_.targets,
                                      std::min(group_, last - w)};
          if (!kernels_.forward(plan, some, workspace.data)) finite = false;
        }
      }
    });
    return finite;
  }

 private:
  // Windows are grouped so that their workspace is about this size, and stays in cache.
  static constexpr Index kCachedFloats = 150'000;

  struct Slot {
    std::atomic<bool> taken{false};
    Buffer<float> workspace;
  };

  // Borrows a workspace that is allocated on first use and then kept. It takes no lock, which a
  // fork could leave held.
  struct Lease {
    explicit Lease(TransformerProgram& program) {
      for (Slot& each : program.slots_) {
        if (each.taken.exchange(true)) continue;
        slot = &each;
        break;
      }
      slot->workspace.resize(program.kernels_.workspace(program.shape_, program.group_));
      data = slot->workspace.data();
    }
    ~Lease() { slot->taken = false; }
    Slot spare;
    Slot* slot = &spare;
    float* data;
  };

  TransformerKernels kernels_;
  Index panel_;
  TransformerShape shape_;
  std::vector<double> mean_, scale_, gain_;
  Buffer<float> positions_;
  float epsilon_;
  Index group_;
  double cycles_ = 0;
  std::deque<PackedDense<float>> dense_;
  std::deque<Buffer<float>> norms_;
  std::vector<Dense<float>> layers_;
  std::array<Slot, 64> slots_;
};

}  // namespace fastcast
