// The Transformer's forward pass. A few windows go through every layer while they are in cache.
#pragma once

#include "kernels/dense.hpp"
#include "kernels/transformer/attention.hpp"
#include "kernels/transformer/views.hpp"

namespace fastcast {
namespace {

// Divides a workspace into the buffers of a pass. Given null, it only computes the size.
struct TransformerWorkspace {
  Index size = 0;
  Tokens memory, decoded, normed, mixed, wide, queries, folded, attended;
  float *steps, *history, *last, *baseline, *outputs, *scratch;

  TransformerWorkspace(const TransformerShape& s, Index windows, float* workspace) {
    const auto take = [&](Index n) {
      size += round_up(n, kLanes<float>);
      return workspace ? workspace + size - round_up(n, kLanes<float>) : nullptr;
    };
    const auto tokens = [&](Index count, Index width) {
      const Index step = round_up(width, kLanes<float>) + kLanes<float>;
      return Tokens{take(windows * count * step), step};
    };
    const Index most = larger(s.past_tokens, s.future_tokens), series = windows * s.targets;
    memory = tokens(s.past_tokens, s.width);
    decoded = tokens(s.future_tokens, s.width);
    normed = tokens(most, s.width);
    mixed = tokens(most, s.width);
    wide = tokens(most, larger(3 * s.width, s.feedforward));
    queries = tokens(s.future_tokens, s.width);
    folded = tokens(s.folded * s.future_tokens * s.heads, s.width);
    attended = tokens(s.folded * s.future_tokens * s.heads, s.width);
    steps = take(windows * most * larger(s.patch * s.channels, s.width));
    history = take(series * s.lookback);
    last = take(series);
    baseline = take(series * s.horizon);
    outputs = take(series * s.future_tokens * s.patch);
    scratch = take(attention_scratch(s.width, most));
  }
};

inline Index transformer_workspace(const TransformerShape& shape, Index windows) {
  return TransformerWorkspace(shape, windows, nullptr).size;
}

class ForwardPass {
 public:
  ForwardPass(const TransformerPlan& plan, const TransformerBatch& windows, float* workspace)
      : plan_(plan),
        s_(plan.shape),
        io_(windows),
        a_(s_, windows.count, workspace),
        next_layer_(plan.layers) {}

  // Returns whether every intermediate value was finite.
  bool run() {
    load_past();
    stack(a_.memory, s_.past_tokens, 0, s_.encoder_layers, false);
    load_future();
    stack(a_.decoded, s_.future_tokens, s_.past_tokens, s_.decoder_layers, true);
    head();
    return finite_;
  }

 private:
  void load_past() {
    const Index values = s_.lookback * s_.channels,
                padded = s_.past_tokens * s_.patch * s_.channels;
    for (Index w = 0; w < io_.count; ++w) {
      const double* past = io_.past + w * values;
      float* steps = a_.steps + w * padded;
      for (Index i = values; i < padded; ++i) *steps++ = 0;
      for (Index i = 0; i < values; ++i) {
        steps[i] = static_cast<float>((past[i] - plan_.mean[i]) * plan_.gain[i]);
      }
      for (Index t = 0; s_.relative && t < s_.targets; ++t) {
        const float last = a_.last[w * s_.targets + t] = steps[values - s_.channels + t];
        float* history = a_.history + (w * s_.targets + t) * s_.lookback;
        for (Index i = 0; i < s_.lookback - 1; ++i) history[i] = steps[i * s_.channels + t] -= last;
        history[s_.lookback - 1] = last;
      }
    }
  }

  // Channels that are not known ahead are zero.
  void load_future() {
    const Index padded = s_.future_tokens * s_.patch * s_.channels, first = s_.channels - s_.known;
    for (Index i = 0; i < io_.count * padded; ++i) a_.steps[i] = 0;
    const double* future = io_.future;
    for (Index w = 0; w < io_.count; ++w) {
      for (Index i = 0; i < s_.horizon; ++i) {
        float* step = a_.steps + w * padded + i * s_.channels;
        for (Index c = first; c < s_.channels; ++c) {
          step[c] = static_cast<float>((*future++ - plan_.mean[c]) * plan_.gain[c]);
        }
      }
    }
  }

  void linear(Tokens x, Index rows, Tokens out, Activation activation = Activation::identity) {
    finite_ &= dense(*next_layer_++, activation, x.data, x.step, rows, out.data, out.step);
  }

  // Adds the residual connection and layer norm around a sublayer, which must write to `normed`.
  template <class Sublayer>
  void residual(Tokens x, Index rows, Sublayer sublayer) {
    const Dense<float>& norm = *next_layer_++;
    if (s_.norm_first) layer_norm(norm, plan_.epsilon, x, a_.normed, rows);
    sublayer(s_.norm_first ? a_.normed : x);
    add_rows(x, a_.normed, rows, s_.width);
    if (!s_.norm_first) layer_norm(norm, plan_.epsilon, x, x, rows);
  }

  // `pairs` holds the keys, then the values.
  void attention(Tokens q, Index queries, Tokens pairs, Index keys) {
    for (Index w = 0; w < io_.count; ++w) {
      float* k = pairs[w * keys];
      attend({q[w * queries], q.step}, queries, {k, pairs.step}, {k + s_.width, pairs.step}, keys,
             s_.width, s_.heads, scale(), {a_.mixed[w * queries], a_.mixed.step}, a_.scratch);
    }
    linear(a_.mixed, io_.count * queries, a_.normed);
  }

  // Cross-attention with folded projections: each head attends directly to the encoder's output.
  void folded_attention() {
    const Index rows = io_.count * s_.future_tokens, size = s_.width / s_.heads;
    const Index step = a_.folded.step, queries = s_.future_tokens * s_.heads;
    for (Index head = 0; head < s_.heads; ++head) {
      linear({a_.queries.data + head * size, a_.queries.step}, rows,
             {a_.folded[head], s_.heads * step});
    }
    for (Index w = 0; w < io_.count; ++w) {
      const Tokens memory{a_.memory[w * s_.past_tokens], a_.memory.step};
      attend({a_.folded[w * queries], step}, queries, memory, memory, s_.past_tokens, s_.width, 1,
             scale(), {a_.attended[w * queries], step}, a_.scratch);
    }
    for (Index head = 0; head < s_.heads; ++head) {
      linear({a_.attended[head], s_.heads * step}, rows,
             {a_.mixed.data + head * size, a_.mixed.step});
    }
    linear(a_.mixed, rows, a_.normed);
  }

  float scale() const { return static_cast<float>(std::sqrt(1.0 * s_.heads / s_.width)); }

  void stack(Tokens x, Index tokens, Index position, Index depth, bool reads_memory) {
    const Index rows = io_.count * tokens;
    linear({a_.steps, s_.patch * s_.channels}, rows, x);
    const Tokens positions{const_cast<float*>(plan_.positions) + position * s_.width, s_.width};
    for (Index row = 0; row < rows; row += tokens)
      add_rows({x[row], x.step}, positions, tokens, s_.width);
    for (Index block = 0; block < depth; ++block) {
      residual(x, rows, [&](Tokens input) {
        linear(input, rows, a_.wide);
        attention(a_.wide, tokens, {a_.wide.data + s_.width, a_.wide.step}, tokens);
      });
      if (reads_memory) {
        residual(x, rows, [&](Tokens input) {
          linear(input, rows, a_.queries);
          if (s_.folded) return folded_attention();
          linear(a_.memory, io_.count * s_.past_tokens, a_.wide);
          attention(a_.queries, tokens, a_.wide, s_.past_tokens);
        });
      }
      residual(x, rows, [&](Tokens input) {
        linear(input, rows, a_.wide, Activation::relu);
        linear(a_.wide, rows, a_.normed);
      });
    }
    if (s_.norm_first) layer_norm(*next_layer_++, plan_.epsilon, x, x, rows);
  }

  void head() {
    const Index tokens = io_.count * s_.future_tokens, targets = s_.targets;
    const Index stride = s_.future_tokens * s_.patch * targets;
    if (s_.flat_head) {
      copy_block<float>({a_.decoded.data, tokens, s_.width, a_.decoded.step, 1}, a_.steps,
                        s_.width);
      linear({a_.steps, s_.future_tokens * s_.width}, io_.count, {a_.outputs, stride});
    } else {
      linear(a_.decoded, tokens, {a_.outputs, s_.patch * targets});
    }
    if (s_.relative)
      linear({a_.history, s_.lookback}, io_.count * targets, {a_.baseline, s_.horizon});
    double* out = io_.out;
    for (Index w = 0; w < io_.count; ++w) {
      for (Index i = 0; i < s_.horizon; ++i) {
        for (Index t = 0; t < targets; ++t) {
          const Index series = w * targets + t;
          double value = a_.outputs[w * stride + i * targets + t];
          if (s_.relative) value += a_.last[series] + a_.baseline[series * s_.horizon + i];
          *out++ = value * plan_.scale[t] + plan_.mean[t];
        }
      }
    }
  }

  const TransformerPlan& plan_;
  const TransformerShape& s_;
  const TransformerBatch& io_;
  const TransformerWorkspace a_;
  const Dense<float>* next_layer_;
  bool finite_ = true;
};

inline bool transformer_forward(const TransformerPlan& plan, const TransformerBatch& windows,
                                float* workspace) {
  return ForwardPass(plan, windows, workspace).run();
}

}  // namespace
}  // namespace fastcast
