// Which instruction sets this CPU can run.
#pragma once

#include <string>
#include <vector>

#include "runtime/table.hpp"

namespace fastcast {

// Slowest first.
std::vector<std::string> instruction_sets();

const Table& table_for(const std::string& instruction_set);

template <class T>
const RowKernels<T>& row_kernels(const Table& table) {
  if constexpr (sizeof(T) == 8) {
    return table.rows64;
  } else {
    return table.rows32;
  }
}

}  // namespace fastcast
