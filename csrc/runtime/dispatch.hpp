// Detects which instruction sets this CPU can run.
#pragma once

#include <string>
#include <vector>

#include "runtime/table.hpp"

namespace fastcast {

// Returns their names, slowest first.
std::vector<std::string> instruction_sets();

const KernelTable& table_for(const std::string& instruction_set);

template <class T>
const RowKernels<T>& row_kernels(const KernelTable& table) {
  if constexpr (sizeof(T) == 8) {
    return table.rows64;
  } else {
    return table.rows32;
  }
}

}  // namespace fastcast
