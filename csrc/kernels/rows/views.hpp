// The arguments of the row kernels.
#pragma once

#include "kernels/views.hpp"

namespace fastcast {

// The two tables that define a polynomial; fastcast/plans/monomials.py builds and explains them.
struct Segment {
  Index factor, source, target, length;
};
struct Stem {
  Index parent, factor, first;
};

struct Polynomial {
  const Segment* segments;
  const Stem* stems;
  Index segment_count, stem_count;
  bool has_bias;
};

// Scaling, then an expansion, then a readout if outputs > 0. See fastcast/plans/rows.py.
template <class T>
struct RowPlan {
  Index inputs, features, outputs;
  Scaling<T> scaling;
  bool is_polynomial;
  Polynomial polynomial;
  Dense<T> hidden;
  Activation activation;
  // If this is above 0, the plan is one thread's slice of an ELM: `hidden` holds the nodes from
  // this one on, and the linear part is left to the first slice.
  Index first_node;
  // (panels, terms, panel width) for panels of consecutive outputs, then a vector of padding. The
  // constant is the first term. An ELM's panels are 1 wide, and a polynomial's at most a vector.
  const T* readout;
  Index terms, readout_width;
  // Whether to do so in place of Horner's rule. It is decided for the whole plan, so that a slice
  // of its outputs is computed in the same way.
  bool forms_monomials;
};

// A block of rows [left | right]. `shift` is subtracted, then each row is scaled by `root_weight`.
struct GramBlock {
  Matrix<const double> left, right;
  const double *shift, *root_weight;
};

// A monomial that is an earlier one times an input.
struct Product {
  Index parent, factor;
};

// The terms are the targets, then the monomials. Each of `count` stairs is the products of the
// first few terms with a panel of `columns`, and fills the rows of the sums from its start to the
// next one's.
struct Staircase {
  Scaling<double> scaling;
  Index inputs, targets, monomials;
  const Product* products;
  Index count;
  const Index *columns, *starts;
};

}  // namespace fastcast
