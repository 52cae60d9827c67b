// Plain records that pass between the runtime and the kernels. They own nothing and have no
// methods, so no code is shared between instruction sets.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fastcast {

using Index = std::int64_t;

enum class Activation { identity, relu, tanh, sigmoid, sin };

// Steps count elements, and may be zero or negative.
template <class T>
struct Matrix {
  T* data;
  Index rows, columns, row_step, column_step;
};

// A weight matrix cut into panels of consecutive outputs, each stored as (inputs, panel width).
// Panels and bias are padded with zeros to a whole panel.
template <class T>
struct Dense {
  const T* panels;
  const T* bias;
  Index inputs, outputs;
};

// scaled = (x - center) * gain + offset, each padded to a whole vector.
template <class T>
struct Scaling {
  const T *center, *gain, *offset;
};

// The two tables that define a polynomial; fastcast/plans/monomials.py builds and explains them.
struct Run {
  Index factor, source, target, length;
};
struct Stem {
  Index parent, factor, first;
};

struct Polynomial {
  const Run* runs;
  const Stem* stems;
  Index run_count, stem_count;
  bool has_bias;
};

// Scaling, then an expansion, then a readout if outputs > 0.
template <class T>
struct RowModel {
  Index inputs, features, outputs;
  Scaling<T> scaling;
  bool is_polynomial;
  Polynomial polynomial;
  Dense<T> hidden;
  Activation activation;
  // Above 0, `hidden` holds only the nodes from this one on, and the inputs' own columns or terms
  // are left out.
  Index first_node;
  // (panels, terms, panel width) for panels of consecutive outputs, then a vector of padding. The
  // constant is the first term. An ELM's panels are 1 wide, and a polynomial's at most a vector.
  const T* readout;
  Index terms, readout_width;
};

// The columns [left | right] of a block of rows, less `shift`, each row times its `root_weight`.
struct GramBlock {
  Matrix<const double> left, right;
  const double *shift, *root_weight;
};

// A RowModel fed back on itself. Its inputs are the values at `y_taps` and then `u_taps`, which are
// offsets from the current row in histories of y and u.
struct Dynamics {
  RowModel<double> model;
  const Index *y_taps, *u_taps;
  Index y_tap_count, u_channels, y_depth, u_depth;
  bool difference;
  double limit;
};

// A row for each run, its steps end to end. `lasted` gets the steps that stayed within the limit.
struct Runs {
  Matrix<const double> y_past, u_past, u;
  Matrix<double> out;
  Index* lasted;
  Index steps;
};

// Recursive least squares on the triangular factor of [terms | targets], a row for each term.
struct Learner {
  double *triangle, *weights;  // weights is (targets, terms)
  Index terms, targets;
};

// fastcast/plans/transformer.py explains these.
struct Architecture {
  Index lookback, horizon, channels, targets, known;
  Index width, heads, encoder_layers, decoder_layers, feedforward, patch;
  Index past_tokens, future_tokens;
  bool norm_first, flat_head, relative;
  bool folded;  // see folded_cross_attention in fastcast/backends/operands.py
};

// `layers` come in the order that they run. A layer norm keeps its gain in `panels`.
struct Network {
  Architecture shape;
  const double *mean, *scale, *gain;  // gain = 1 / scale, repeated for each step of the past
  const float* positions;
  const Dense<float>* layers;
  float epsilon;
};

// Consecutive windows, each in C order.
struct Windows {
  const double *past, *future;
  double* out;
  Index count;
};

}  // namespace fastcast
