// The bindings of a transition that those of the stepper share.
#pragma once

#include "bindings/arrays.hpp"
#include "runtime/simulator.hpp"

namespace fastcast {

void simulate(const Simulator&, py::handle y_past, py::handle u_past, py::handle u,
              const py::array& out, py::array_t<Index, py::array::c_style> valid_steps,
              Index threads);

py::array_t<double> slopes(const Simulator&, const Contiguous<double>& y,
                           const Contiguous<double>& u, Index steps);

}  // namespace fastcast
