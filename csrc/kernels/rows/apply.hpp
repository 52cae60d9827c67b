// Applies a RowPlan to a matrix. Each function returns whether its whole output is finite.
#pragma once

#include "kernels/layout.hpp"
#include "kernels/rows/elm.hpp"
#include "kernels/rows/polynomial.hpp"
#include "kernels/rows/quadratic.hpp"
#include "kernels/rows/tiles.hpp"

namespace fastcast {
namespace {

constexpr Index kNarrowFeatures = 128;

// With few inputs a segment is shorter than a vector, so the products are computed in lane form and
// then transposed.
template <class T>
bool transform_narrow(const RowPlan<T>& model, const Matrix<const T>& x, T* out, Index out_step) {
  constexpr Index width = kPanel<T>;
  const Polynomial& polynomial = model.polynomial;
  alignas(64) T tile[kNarrowFeatures * width];
  T* const monomials = tile + polynomial.has_bias * width;
  for (Index at = 0; at < width; ++at) tile[at] = 1;
  FiniteCheck<T> check;
  for (Index row = 0; row < x.rows; row += width) {
    prefetch(x, row + 2 * width, width);
    prefetch<T>({out, x.rows, model.features, out_step, 1}, row + width, width);
    load_lanes(model.scaling, row_block(x, row, width), monomials, width);
    for (Index at = 0; at < model.inputs * width; at += kLanes<T>) check(load(monomials + at));
    for (const Segment* segment = polynomial.segments;
         segment < polynomial.segments + polynomial.segment_count; ++segment) {
      const T *factor = monomials + segment->factor * width,
              *from = monomials + segment->source * width;
      T* to = monomials + segment->target * width;
      for (Index left = segment->length; left > 0; --left, from += width, to += width) {
        FASTCAST_UNROLL
        for (Index at = 0; at < width; at += kLanes<T>) {
          store(to + at, check(load(factor + at) * load(from + at)));
        }
      }
    }
    copy_block<T>({tile, width, model.features, 1, width}, out + row * out_step, out_step);
  }
  return check.all_finite();
}

// Only a slice with first_node > 0 needs `workspace`, for its own scaled copy of x. The first slice
// checks that x is finite.
template <class T>
bool transform_rows(const RowPlan<T>& model, Matrix<const T> x, T* out, Index out_step,
                    T* workspace) {
  if (model.first_node) {
    load_rows(model.scaling, x, workspace, model.inputs);
    return dense(model.hidden, model.activation, workspace, model.inputs, x.rows,
                 out + model.inputs + model.first_node, out_step);
  }
  const bool narrow = model.is_polynomial && model.features <= kNarrowFeatures &&
                      model.features < (model.polynomial.segment_count + 1) * kLanes<T>;
  const Index tiled = narrow ? x.rows / kPanel<T> * kPanel<T> : 0;
  // A polynomial block should stay in the first-level cache; an ELM block reuses its weights.
  const Index block = model.is_polynomial ? (model.features > 256 ? 4 : 16) : 3 * kStripRows;
  const Index bias = model.is_polynomial && model.polynomial.has_bias;
  bool finite = !tiled || transform_narrow(model, row_block(x, 0, tiled), out, out_step);
  for (Index row = tiled; row < x.rows; row += block) {
    const Matrix<const T> part = row_block(x, row, block);
    prefetch(x, row + block, block);
    T* to = out + row * out_step + bias;
    for (Index i = 0; i < bias * part.rows; ++i) to[i * out_step - 1] = 1;
    finite &= load_rows(model.scaling, part, to, out_step);
    finite &= model.is_polynomial ? expand_polynomial(model.polynomial, to, out_step, part.rows)
                                  : dense(model.hidden, model.activation, to, out_step, part.rows,
                                          to + model.inputs, out_step);
  }
  return finite;
}

// Up to this many rows are scored in row form rather than in mostly empty lanes.
constexpr Index kFewRows = 2;
template <class T>
constexpr Index kFewElmRows = larger(kFewRows, kLanes<T> / 2);

template <class T>
FASTCAST_INLINE Index few_rows(const RowPlan<T>& model) {
  const bool nodes_dominate = model.hidden.outputs >= larger(kLanes<T>, model.outputs);
  return nodes_dominate ? kFewElmRows<T> : kFewRows;
}

// The parts of the workspace for `width` rows: scaled inputs, outputs and intermediate values.
template <class T>
struct ScoreSpace {
  T *x, *y, *scratch;
  Index size;
};

template <class T>
FASTCAST_INLINE ScoreSpace<T> score_space(const RowPlan<T>& model, Index width, T* workspace) {
  const Index hidden = model.hidden.outputs * smaller(width, kFewElmRows<T>);
  const Index x = round_up(model.inputs * width + hidden, kLanes<T>);
  const Index y = round_up(model.outputs * width, kLanes<T>);
  const Index size = x + y + model.polynomial.stem_count * larger(width, kLanes<T>);
  if (!workspace) return {nullptr, nullptr, nullptr, size};
  return {workspace, workspace + x, workspace + x + y, size};
}

// A polynomial takes one row at a time. An ELM takes a few, which share one pass over its weights.
template <class T>
FASTCAST_INLINE void score_row_form(const RowPlan<T>& model, const ScoreSpace<T>& space,
                                    Index rows) {
  if (model.is_polynomial) return score_polynomial_row(model, space.x, space.y, space.scratch);
  score_elm_rows(model, space.x, rows, space.y);
}

template <int Vectors, class T>
FASTCAST_INLINE void score_lanes(const RowPlan<T>& model, const ScoreSpace<T>& space) {
  if (!model.is_polynomial) return score_elm_lanes<Vectors>(model, space.x, space.y);
  score_polynomial_lanes<Vectors>(model, space.x, space.y, space.scratch);
}

template <int Vectors, class T>
bool score_tile(const RowPlan<T>& model, const Matrix<const T>& x, const Matrix<T>& out,
                const ScoreSpace<T>& space) {
  constexpr Index width = Vectors * kLanes<T>;
  if (x.rows < width) {
    for (Index at = 0; at < model.inputs * width; ++at) space.x[at] = 0;
  }
  load_tile<Vectors>(model.scaling, x, space.x);
  score_lanes<Vectors>(model, space);
  if (x.rows < width) {
    copy_block<T>({space.y, x.rows, model.outputs, 1, width}, out.data, out.row_step);
    return all_finite(space.y, width, model.outputs, x.rows);
  }
  FiniteCheck<T> check;
  store_tile<Vectors>(space.y, out, check);
  return check.all_finite();
}

// A polynomial of few inputs and one output does so little for a tile that stepping through its
// stems would take most of the time. It gets a longer tile.
constexpr int kLongVectors = 2 * kTileVectors;
constexpr Index kFewInputs = 10;

template <class T>
FASTCAST_INLINE bool takes_long_tiles(const RowPlan<T>& model, Index rows) {
  return model.is_polynomial && model.outputs == 1 && !model.forms_monomials &&
         model.inputs <= kFewInputs && rows >= kLongVectors * kLanes<T>;
}

// The rows must fill whole tiles.
template <class T>
bool score_long_tiles(const RowPlan<T>& model, Matrix<const T> x, T* out, T* workspace) {
  constexpr Index width = kLongVectors * kLanes<T>;
  const ScoreSpace<T> space = score_space(model, width, workspace);
  FiniteCheck<T> check;
  for (Index row = 0; row < x.rows; row += width) {
    prefetch(x, row + 2 * width, width);
    load_tile<kLongVectors>(model.scaling, row_block(x, row, width), space.x);
    horner<1, kLongVectors, 1>(
        model, model.readout, space.scratch, [](const T* at, int) { return Vector<T>(*at); },
        [&](Index j, int v) { return load(space.x + j * width + v * kLanes<T>); },
        [&](int, int v, Vector<T> sum) { store(out + row + v * kLanes<T>, check(sum)); });
  }
  return check.all_finite();
}

template <class T>
Index score_workspace(const RowPlan<T>& model, Index rows) {
  const Index tile = takes_long_tiles(model, rows) ? kLongVectors * kLanes<T> : kPanel<T>;
  return score_space<T>(model, rows <= kFewRows ? rows : tile, nullptr).size;
}

// Every input has a term of degree 1, so a NaN or infinity among them reaches the output, where
// one check finds both it and any overflow.
template <class T>
bool score_rows(const RowPlan<T>& model, Matrix<const T> x, T* out, Index out_step, T* workspace) {
  const Matrix<T> y{out, x.rows, model.outputs, out_step, 1};
  const Index rest = x.rows % kPanel<T>, tiled = rest <= few_rows(model) ? x.rows - rest : x.rows;
  Index done = 0;
  bool finite = true;
  if (x.rows > rest && is_small_quadratic(model)) {
    done = x.rows - rest;
    with_constant<kMostQuadraticInputs>(model.inputs, [&](auto inputs) {
      finite = score_quadratic<inputs()>(model, row_block(x, 0, done), y, workspace);
    });
  } else if (out_step == 1 && takes_long_tiles(model, x.rows)) {
    done = x.rows - x.rows % (kLongVectors * kLanes<T>);
    finite = score_long_tiles(model, row_block(x, 0, done), out, workspace);
  }
  for (Index row = done; row < tiled; row += kPanel<T>) {
    const Matrix<const T> part = row_block(x, row, kPanel<T>);
    const Matrix<T> to = row_block(y, row, x.rows);
    const ScoreSpace<T> space = score_space(model, kPanel<T>, workspace);
    prefetch(x, row + 2 * kPanel<T>, kPanel<T>);
    prefetch(y, row + 2 * kPanel<T>, kPanel<T>);
    finite &= part.rows <= kLanes<T> ? score_tile<1>(model, part, to, space)
                                     : score_tile<kTileVectors>(model, part, to, space);
  }
  const Index together = model.is_polynomial ? 1 : rest;
  for (Index row = tiled; row < x.rows; row += together) {
    const ScoreSpace<T> space = score_space(model, together, workspace);
    load_rows(model.scaling, row_block(x, row, together), space.x,
              model.inputs + model.hidden.outputs);
    score_row_form(model, space, together);
    copy_block<T>({space.y, together, model.outputs, model.outputs, 1}, out + row * out_step,
                  out_step);
    finite &= all_finite(space.y, 0, 1, together * model.outputs);
  }
  return finite;
}

}  // namespace
}  // namespace fastcast
