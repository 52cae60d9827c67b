// The table of kernels that the build for each instruction set exports.
#pragma once

#include "kernels/control/views.hpp"
#include "kernels/dynamics/views.hpp"
#include "kernels/rows/views.hpp"
#include "kernels/transformer/views.hpp"
#include "kernels/windows/views.hpp"

namespace fastcast {

template <class T>
struct RowKernels {
  Index lanes, panel;
  bool (*transform)(const RowPlan<T>&, Matrix<const T> x, T* out, Index out_step, T* workspace);
  bool (*score)(const RowPlan<T>&, Matrix<const T> x, T* out, Index out_step, T* workspace);
  Index (*score_workspace)(const RowPlan<T>&, Index rows);
};

struct WindowKernels {
  void (*statistics)(const PanelWindows&, const Summary*, Index count, double* out,
                     double* workspace);
  void (*scaled_statistics)(const PanelWindows&, const Summary*, Index count, const WindowScaling&,
                            float* out, double* references, double* workspace);
  void (*theta)(const ThetaPlan&, const PanelWindows&, double* mean, double* deviation,
                double* workspace);
  Index (*theta_workspace)(const ThetaPlan&, Index horizon);
  void (*network_forward)(const NetworkShape&, const float* weights, const NetworkInputs&,
                          Index samples, float* out, float* workspace);
  void (*network_train)(const NetworkShape&, const AdamState&, const NetworkInputs&,
                        const TrainingRun&, float* workspace);
  Index (*network_workspace)(const NetworkShape&);
  void (*profiles)(const double* values, const Index* bounds, Index count, Index season,
                   SeriesProfile* out);
  void (*mix_quantiles)(const QuantileMix&, const float* quantiles, Index windows, Index steps,
                        double* out, Index out_step);
  void (*blend)(const Blend&, Index count, double* out);
  void (*logarithms)(const double* values, Index count, double* out);
  void (*standardise)(const OwnScaling&, Matrix<double> past, Matrix<double> response,
                      Matrix<double> out);
};

struct GramKernels {
  Index slice;
  void (*pack)(const GramBlock&, Index first, Index last, double* packed);
  void (*add_panel)(const double* packed, Index rows, Index columns, Index which, double* sums);
  void (*add_stairs)(const Staircase&, const GramBlock&, Index share, Index shares, double* sums,
                     double* workspace);
  Index (*staircase_workspace)(const Staircase&);
};

struct DynamicsKernels {
  bool (*advance)(const Transition&, double* y, const double* u, double* workspace);
  void (*simulate)(const Transition&, const SimulationBatch&, double* workspace);
  Index (*workspace)(const Transition&, Index runs);
  void (*slopes)(const Transition&, const double* y, const double* u, double* out,
                 double* workspace);
  Index (*linearise_workspace)(const Transition&);
  void (*normal_equations)(const Transition&, const ErrorRuns&, const NormalEquations&,
                           double* workspace);
  Index (*sensitivity_workspace)(const Transition&, const NormalEquations&);
  void (*gradients)(const Transition&, const ErrorRuns&, Index starts, double* by_weights,
                    double* by_start, double* workspace);
  Index (*gradient_workspace)(const Transition&, Index steps);
  bool (*filter_step)(const Transition&, const FilterState&, double* y, const double* u,
                      const double* measured, double* predicted, double* workspace);
  Index (*filter_workspace)(const Transition&, Index stride);
  void (*add_row)(const RlsState&, double* row, Index first, double decay);
  void (*solve)(const RlsState&);
};

struct ControlKernels {
  ControlResult (*solve)(const Transition&, const ControlProblem&, const ControlRun&,
                         double* workspace);
  Index (*workspace)(const Transition&, const ControlProblem&);
};

struct TransformerKernels {
  bool (*forward)(const TransformerPlan&, const TransformerBatch&, float* workspace);
  Index (*workspace)(const TransformerShape&, Index windows);
};

struct KernelTable {
  RowKernels<float> rows32;
  RowKernels<double> rows64;
  WindowKernels windows;
  GramKernels gram;
  DynamicsKernels dynamics;
  ControlKernels control;
  TransformerKernels transformer;
};

extern const KernelTable sse2, avx2, avx512, neon;

}  // namespace fastcast
