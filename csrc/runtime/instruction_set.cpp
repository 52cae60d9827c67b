// Compiled once for each instruction set, which FASTCAST_ISA names.
#include "kernels/dynamics.hpp"
#include "kernels/gram.hpp"
#include "kernels/learning.hpp"
#include "kernels/rows.hpp"
#include "kernels/transformer.hpp"
#include "runtime/table.hpp"

namespace fastcast {
namespace {

template <class T>
constexpr RowKernels<T> kRowKernels{kLanes<T>, kPanel<T>, transform_rows<T>, score_rows<T>,
                                    score_workspace<T>};

}  // namespace

constinit const Table FASTCAST_ISA{
    kRowKernels<float>,
    kRowKernels<double>,
    {kGramSlice, pack_gram_rows, add_gram_panel},
    {advance, simulate, simulation_workspace, add_row, solve_weights},
    {transformer_forward, transformer_workspace},
};

}  // namespace fastcast
