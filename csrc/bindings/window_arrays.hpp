#pragma once

#include "bindings/arrays.hpp"
#include "runtime/table.hpp"

namespace fastcast {

void bind_window_arrays(py::class_<WindowKernels>& kernels);

}  // namespace fastcast
