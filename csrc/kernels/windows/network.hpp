// A multilayer perceptron of quantiles, with a linear skip: its forward pass, and Adam on the
// pinball loss. All is in row form, where a vector spans the units of one sample.
#pragma once

#include "kernels/multiply.hpp"
#include "kernels/windows/distribution.hpp"

namespace fastcast {
namespace {

// Six rows of four vectors keep both FMA ports busy; narrower products take more rows instead.
constexpr int kUnitVectors = kTileRows * kTileVectors >= 24 ? 4 : 2, kUnitRows = 6;
constexpr Index kSampleBlock = 48;

// finish(row, column, start(row, column) + a b), for `columns` that fill whole vectors.
template <class Start, class Finish, class Meanwhile = decltype([] {})>
FASTCAST_INLINE void product(Operands<float> f, Index rows, Index columns, Start start,
                             Finish finish, Meanwhile meanwhile = {}) {
  constexpr Index lanes = kLanes<float>;
  Index column = 0;
  const auto strip = [&](auto height, auto vectors) FASTCAST_INLINE_LAMBDA {
    for (; column + vectors() * lanes <= columns; column += vectors() * lanes) {
      Index row = 0;
      const auto tile = [&](auto tall) FASTCAST_INLINE_LAMBDA {
        meanwhile();
        multiply_tile<tall(), vectors(), float>(
            {f.a + row * f.a_row, f.a_row, f.a_step, f.b + column, f.b_step, f.depth},
            [&](int i, int v) { return start(row + i, column + v * lanes); },
            [&](int i, int v, Floats sum) { finish(row + i, column + v * lanes, sum); });
      };
      for (; row + height() <= rows; row += height()) tile(height);
      for (; row + 2 <= rows; row += 2) tile(std::integral_constant<int, 2>{});
      if (row < rows) tile(std::integral_constant<int, 1>{});
    }
  };
  strip(std::integral_constant<int, kUnitRows>{}, std::integral_constant<int, kUnitVectors>{});
  strip(std::integral_constant<int, 8>{}, std::integral_constant<int, 1>{});
}

// Layers 0 to depth - 1 are hidden, and layer `depth` gives the quantiles.
struct Layers {
  NetworkShape shape;

  Index inputs(Index layer) const { return layer ? shape.width : shape.inputs; }
  Index outputs(Index layer) const { return layer < shape.depth ? shape.width : kNetworkOutputs; }
  Index matrix(Index layer) const {
    return layer ? (shape.inputs + 1 + (layer - 1) * (shape.width + 1)) * shape.width : 0;
  }
  Index bias(Index layer) const { return matrix(layer) + inputs(layer) * outputs(layer); }
  Index skip() const { return bias(shape.depth) + kNetworkOutputs; }

  // Where a block of samples keeps what goes into each layer, and at depth + 1 the outputs.
  Index step(Index layer) const {
    // The inputs are written in whole vectors, wherever their table starts.
    if (!layer) return round_up(shape.inputs + kLanes<float> - 1, kNetworkOutputs);
    return layer > shape.depth ? kNetworkOutputs : shape.width;
  }
  Index activations(Index layer) const {
    const Index hidden = larger(0, smaller(layer, shape.depth + 1) - 1) * shape.width;
    return kSampleBlock *
           ((layer > 0) * step(0) + hidden + (layer > shape.depth + 1) * step(layer));
  }
};

inline Index network_workspace(const NetworkShape& shape) {
  const Layers layers{shape};
  // Activations, two blocks of errors, the gradient, and the transposed matrices.
  return layers.activations(shape.depth + 2) + 2 * kSampleBlock * shape.width +
         2 * round_up(layers.skip() + shape.inputs, kNetworkOutputs);
}

// Joins the inputs of `rows` samples from `count` tables, the first of which starts at input `at`.
// They are bounded to the range of the training samples and standardised.
template <class SampleOf>
FASTCAST_INLINE void load_samples(const NetworkInputs& in, const InputTable* tables, Index count,
                                  Index at, Index rows, SampleOf sample_of, float* x, Index step) {
  for (const InputTable* t = tables; t < tables + count; at += t->table.columns, ++t) {
    for (Index j = 0; j < t->table.columns; j += kLanes<float>) {
      const Index n = t->table.columns - j, k = at + j;
      const Floats low = load_first(in.low + k, n), high = load_first(in.high + k, n);
      const Floats mean = load_first(in.mean + k, n), gain = load_first(in.gain + k, n);
      for (Index i = 0; i < rows; ++i) {
        const float* row = t->table.data + t->index[sample_of(i)] * t->table.row_step;
        store(x + i * step + k,
              (xsimd::min(xsimd::max(load_first(row + j, n), low), high) - mean) * gain);
      }
    }
  }
}

// The first layer's sums and the skip's, over the `inputs` that come before those still to be read.
// Sample i has row `run[i]` of both.
struct Head {
  Index inputs;
  const Index* run;
  const float *sums, *skipped;
};

template <class Dropout>
void forward_block(const Layers& layers, const float* weights, const Head& head, Index rows,
                   float* space, Dropout dropout) {
  const Index depth = layers.shape.depth, width = layers.shape.width;
  const float* x = space + head.inputs;
  const Index rest = layers.shape.inputs - head.inputs;
  float skipped[kSampleBlock];
  for (Index i = 0; i < rows; ++i) {
    skipped[i] = head.skipped[head.run[i]] +
                 dot(x + i * layers.step(0), weights + layers.skip() + head.inputs, rest);
  }
  float* out = space + layers.activations(1);
  const auto rectify = [&](Index i, Index j, Floats sum) FASTCAST_INLINE_LAMBDA {
    store(out + i * width + j, xsimd::max(sum, Floats(0.0f)));
  };
  product(
      {x, layers.step(0), 1, weights + head.inputs * width, width, rest}, rows, width,
      [&](Index i, Index j) { return load(head.sums + head.run[i] * width + j); }, rectify);
  for (Index layer = 1; layer <= depth; ++layer) {
    for (Index i = 0; i < rows; ++i) dropout(layer, i);
    const float* bias = weights + layers.bias(layer);
    const Operands<float> f{out,  width, 1, weights + layers.matrix(layer), layers.outputs(layer),
                            width};
    out = space + layers.activations(layer + 1);
    if (layer < depth) {
      product(f, rows, width, [=](Index, Index j) { return load(bias + j); }, rectify);
    } else {
      product(
          f, rows, kNetworkOutputs, [&](Index i, Index j) { return load(bias + j) + skipped[i]; },
          [=](Index i, Index j, Floats sum) { store(out + i * kNetworkOutputs + j, sum); });
    }
  }
}

// Fills `out`, which is (samples, outputs), with sorted quantiles. The steps of a forecast share
// their row of the first table, so each run of such samples multiplies it once.
inline void network_forward(const NetworkShape& shape, const float* weights,
                            const NetworkInputs& inputs, Index samples, float* out,
                            float* workspace) {
  const Layers layers{shape};
  const float* quantiles = workspace + layers.activations(shape.depth + 1);
  const float* bias = weights + layers.bias(0);
  float* const sums = workspace + layers.activations(shape.depth + 2);
  const Index *shared = inputs.tables[0].index, columns = inputs.tables[0].table.columns;
  const Index step = layers.step(0), width = shape.width;
  for (Index first = 0; first < samples; first += kSampleBlock) {
    const Index rows = smaller(kSampleBlock, samples - first);
    Index run[kSampleBlock], opens[kSampleBlock], runs = 0;
    for (Index i = 0; i < rows; ++i) {
      if (!i || shared[first + i] != shared[first + i - 1]) opens[runs++] = first + i;
      run[i] = runs - 1;
    }
    load_samples(
        inputs, inputs.tables, 1, 0, runs, [&](Index i) { return opens[i]; }, workspace, step);
    float skipped[kSampleBlock];
    for (Index i = 0; i < runs; ++i)
      skipped[i] = dot(workspace + i * step, weights + layers.skip(), columns);
    product(
        {workspace, step, 1, weights, width, columns}, runs, width,
        [=](Index, Index j) { return load(bias + j); },
        [=](Index i, Index j, Floats sum) { store(sums + i * width + j, sum); });
    load_samples(
        inputs, inputs.tables + 1, inputs.table_count - 1, columns, rows,
        [=](Index i) { return first + i; }, workspace, step);
    forward_block(layers, weights, {columns, run, sums, skipped}, rows, workspace,
                  [](Index, Index) {});
    for (Index i = 0; i < rows; i += kLanes<float>) {
      Floats levels[kNetworkOutputs];
      load_levels(quantiles + i * kNetworkOutputs, rows - i, levels);
      sort_lanes<kNetworkOutputs>(levels);
      for (Index k = 0; k < kNetworkOutputs; k += kLanes<float>) {
        transpose_square(levels + k);
        for (Index j = 0; j < smaller(kLanes<float>, rows - i); ++j) {
          store(out + (first + i + j) * kNetworkOutputs + k, levels[k + j]);
        }
      }
    }
  }
}

// Adds a block's share to the gradient. `error` holds the loss's slope by each output, and
// `kept` is the factor by which dropout scales the units that it keeps. meanwhile() is called
// often, between tiles of the products.
template <class Meanwhile>
void backward_block(const Layers& layers, const float* transposed, Index rows, const float* space,
                    float* error, float* spare, float* gradient, float kept, Meanwhile meanwhile) {
  for (Index i = 0; i < rows; ++i) {
    Floats total(0.0f);
    for (Index j = 0; j < kNetworkOutputs; j += kLanes<float>) {
      total += load(error + i * kNetworkOutputs + j);
    }
    const Floats shared(xsimd::reduce_add(total));
    for (Index j = 0; j < layers.shape.inputs; j += kLanes<float>) {
      float* to = gradient + layers.skip() + j;
      const Floats x = load_first(space + i * layers.step(0) + j, layers.shape.inputs - j);
      store(to, xsimd::fma(shared, x, load(to)));
    }
  }
  for (Index layer = layers.shape.depth; layer >= 0; --layer) {
    const Index inputs = layers.inputs(layer), outputs = layers.outputs(layer);
    const float* x = space + layers.activations(layer);
    float *matrix = gradient + layers.matrix(layer), *bias = gradient + layers.bias(layer);
    product(
        {x, 1, layers.step(layer), error, outputs, rows}, inputs, outputs,
        [&](Index i, Index j) { return load(matrix + i * outputs + j); },
        [&](Index i, Index j, Floats sum) { store(matrix + i * outputs + j, sum); }, meanwhile);
    for (Index j = 0; j < outputs; j += kLanes<float>) {
      Floats sum = load(bias + j);
      for (Index i = 0; i < rows; ++i) sum += load(error + i * outputs + j);
      store(bias + j, sum);
    }
    if (!layer) return;
    product(
        {error, outputs, 1, transposed + layers.matrix(layer), inputs, outputs}, rows, inputs,
        [](Index, Index) { return Floats(0.0f); },
        [&](Index i, Index j, Floats sum) {
          const auto active = load(x + i * inputs + j) > 0.0f;
          store(spare + i * inputs + j, xsimd::select(active, sum * kept, Floats(0.0f)));
        });
    float* const used = error;
    error = spare;
    spare = used;
  }
}

// One step of Adam with decoupled weight decay. Clears the gradient for the next.
inline void adam_step(const AdamState& state, const TrainingRun& run, Index step, float* gradient) {
  // Moments of dead units would decay into subnormal numbers, which are slow.
  const Floats tiny(1e-20f), rate(run.rate[step]), averaging(run.averaging[step]);
  for (Index j = 0; j < state.size; j += kLanes<float>) {
    const Index n = state.size - j;
    const Floats g = load(gradient + j) / static_cast<float>(run.order.columns);
    Floats momentum = load_first(state.momentum + j, n),
           variance = load_first(state.variance + j, n);
    Floats weight = load_first(state.weights + j, n), average = load_first(state.average + j, n);
    momentum += run.momentum_rate * (g - momentum);
    momentum = xsimd::select(xsimd::abs(momentum) < tiny, Floats(0.0f), momentum);
    variance = xsimd::max(variance + run.variance_rate * (g * g - variance), tiny);
    weight -=
        rate * (momentum / (xsimd::sqrt(variance) + 1e-8f) + load_first(run.decay + j, n) * weight);
    store_first(state.momentum + j, n, momentum);
    store_first(state.variance + j, n, variance);
    store_first(state.weights + j, n, weight);
    store_first(state.average + j, n, average + averaging * (weight - average));
    store(gradient + j, Floats(0.0f));
  }
}

inline void network_train(const NetworkShape& shape, const AdamState& state,
                          const NetworkInputs& inputs, const TrainingRun& run, float* workspace) {
  const Layers layers{shape};
  const Index padded_size = round_up(state.size, kNetworkOutputs);
  const float* quantiles = workspace + layers.activations(shape.depth + 1);
  float* error = workspace + layers.activations(shape.depth + 2);
  float *spare = error + kSampleBlock * shape.width, *gradient = spare + kSampleBlock * shape.width;
  float* transposed = gradient + padded_size;
  for (Index j = 0; j < padded_size; ++j) gradient[j] = 0;
  const Index one_run[kSampleBlock]{};
  const float none = 0;
  const Head head{0, one_run, state.weights + layers.bias(0), &none};
  const Index* const stop = run.order.data + run.order.rows * run.order.columns;
  float kept = 0;
  for (Index j = 0; j < run.keep.rows * shape.width && !kept; ++j) kept = run.keep.data[j];
  for (Index step = 0; step < run.order.rows; ++step) {
    for (Index layer = 1; layer <= shape.depth; ++layer) {
      const Index outputs = layers.outputs(layer), at = layers.matrix(layer);
      copy_block<float>({state.weights + at, outputs, shape.width, 1, outputs}, transposed + at,
                        shape.width);
    }
    const Index* order = run.order.data + step * run.order.columns;
    const Index* const end = order + run.order.columns;
    for (; order < end; order += kSampleBlock) {
      const Index rows = smaller(kSampleBlock, end - order);
      load_samples(
          inputs, inputs.tables, inputs.table_count, 0, rows, [=](Index i) { return order[i]; },
          workspace, layers.step(0));
      const Index seen = order - run.order.data;
      forward_block(layers, state.weights, head, rows, workspace, [&](Index layer, Index i) {
        const float* keep =
            run.keep.data + (seen + i + layer * kDropoutShift) % run.keep.rows * shape.width;
        float* x = workspace + layers.activations(layer) + i * shape.width;
        for (Index j = 0; j < shape.width; j += kLanes<float>) {
          store(x + j, load(x + j) * load(keep + j));
        }
      });
      for (Index i = 0; i < rows; ++i) {
        for (Index j = 0; j < kNetworkOutputs; j += kLanes<float>) {
          const auto above = load(quantiles + i * kNetworkOutputs + j) >= run.answers[order[i]];
          store(error + i * kNetworkOutputs + j,
                xsimd::select(above, Floats(1.0f), Floats(0.0f)) - load(run.levels + j));
        }
      }
      // The samples lie all over memory. Each tile fetches one of the next block's, and the place
      // of a later one.
      const Index* next = order + rows;
      const Index* const last = next + smaller(kSampleBlock, stop - next);
      backward_block(layers, transposed, rows, workspace, error, spare, gradient, kept,
                     [&]() FASTCAST_INLINE_LAMBDA {
                       if (next == last) return;
                       const Index later = next[smaller(kSampleBlock, stop - next - 1)];
                       for (const InputTable* t = inputs.tables;
                            t < inputs.tables + inputs.table_count; ++t) {
                         const float* row = t->table.data + t->index[*next] * t->table.row_step;
                         for (Index j = 0; j < t->table.columns + 15; j += 16)
                           FASTCAST_PREFETCH(row + smaller(j, t->table.columns - 1));
                         FASTCAST_PREFETCH(t->index + later);
                       }
                       FASTCAST_PREFETCH(run.answers + *next++);
                     });
    }
    adam_step(state, run, step, gradient);
  }
}

}  // namespace
}  // namespace fastcast
