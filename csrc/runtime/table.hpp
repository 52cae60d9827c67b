// What each instruction set exports: one table of functions.
#pragma once

#include "kernels/views.hpp"

namespace fastcast {

template <class T>
struct RowKernels {
  Index lanes, panel;
  bool (*transform)(const RowModel<T>&, Matrix<const T> x, T* out, Index out_step, T* workspace);
  bool (*score)(const RowModel<T>&, Matrix<const T> x, T* out, Index out_step, T* workspace);
  Index (*score_workspace)(const RowModel<T>&, Index rows);
};

struct GramKernels {
  Index slice;
  void (*pack)(const GramBlock&, Index first, Index last, double* packed);
  void (*add_panel)(const double* packed, Index rows, Index columns, Index which, double* sums);
};

struct DynamicsKernels {
  bool (*advance)(const Dynamics&, double* y, const double* u, double* workspace);
  void (*simulate)(const Dynamics&, const Runs&, double* workspace);
  Index (*workspace)(const Dynamics&, Index runs);
  void (*add_row)(const Learner&, double* row, Index first, double fading);
  void (*solve)(const Learner&);
};

struct NetworkKernels {
  bool (*forward)(const Network&, const Windows&, float* workspace);
  Index (*workspace)(const Architecture&, Index windows);
};

struct Table {
  RowKernels<float> rows32;
  RowKernels<double> rows64;
  GramKernels gram;
  DynamicsKernels dynamics;
  NetworkKernels network;
};

extern const Table sse2, avx2, avx512, neon;

}  // namespace fastcast
