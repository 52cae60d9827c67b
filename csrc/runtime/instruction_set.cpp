// Compiled once for each instruction set, which FASTCAST_ISA names.
#include "kernels/control/gauss_newton.hpp"
#include "kernels/dynamics/filter.hpp"
#include "kernels/dynamics/gradients.hpp"
#include "kernels/dynamics/rls.hpp"
#include "kernels/dynamics/sensitivities.hpp"
#include "kernels/dynamics/simulate.hpp"
#include "kernels/rows/apply.hpp"
#include "kernels/rows/gram.hpp"
#include "kernels/rows/staircase.hpp"
#include "kernels/transformer/forward.hpp"
#include "kernels/windows/network.hpp"
#include "kernels/windows/profile.hpp"
#include "kernels/windows/scaling.hpp"
#include "kernels/windows/theta.hpp"
#include "runtime/table.hpp"

namespace fastcast {
namespace {

template <class T>
constexpr RowKernels<T> kRowKernels{kLanes<T>, kPanel<T>, transform_rows<T>, score_rows<T>,
                                    score_workspace<T>};

}  // namespace

constinit const KernelTable FASTCAST_ISA{
    kRowKernels<float>,
    kRowKernels<double>,
    {window_statistics, scaled_statistics, theta_forecast, theta_workspace, network_forward,
     network_train, network_workspace, series_profiles, mix_quantiles, blend_quantile, logarithms,
     standardise_windows},
    {kGramSlice, pack_gram_rows, add_gram_panel, add_stairs, staircase_workspace},
    {advance, simulate, simulation_workspace, slopes_at, linearise_workspace, normal_equations,
     sensitivity_workspace, gradients, gradient_workspace, filter_step, filter_workspace, add_row,
     solve_weights},
    {solve_control, control_workspace},
    {transformer_forward, transformer_workspace},
};

}  // namespace fastcast
