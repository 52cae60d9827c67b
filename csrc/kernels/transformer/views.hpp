// The arguments of the Transformer kernel.
#pragma once

#include "kernels/views.hpp"

namespace fastcast {

// Architecture in fastcast/plans/transformer.py documents these fields.
struct TransformerShape {
  Index lookback, horizon, channels, targets, known;
  Index width, heads, encoder_layers, decoder_layers, feedforward, patch;
  Index past_tokens, future_tokens;
  bool norm_first, flat_head, relative;
  bool folded;  // see folded_cross_attention in fastcast/backends/operands.py
};

// `layers` come in the order that they run. A layer norm keeps its gain in `panels`.
struct TransformerPlan {
  TransformerShape shape;
  const double *mean, *scale, *gain;  // gain = 1 / scale, repeated for each step of the past
  const float* positions;
  const Dense<float>* layers;
  float epsilon;
};

// Consecutive windows, each in C order.
struct TransformerBatch {
  const double *past, *future;
  double* out;
  Index count;
};

}  // namespace fastcast
