#include "runtime/dispatch.hpp"

#include <stdexcept>
#include <utility>
#include <xsimd/xsimd.hpp>

namespace fastcast {
namespace {

std::vector<std::pair<std::string, const KernelTable*>> usable_tables() {
#if XSIMD_WITH_NEON64
  return {{"neon", &neon}};
#else
  std::vector<std::pair<std::string, const KernelTable*>> tables{{"sse2", &sse2}};
  const auto cpu = xsimd::available_architectures();
  if (cpu.fma3_avx2) tables.emplace_back("avx2", &avx2);
  if (cpu.avx512cd && cpu.avx512dq && cpu.avx512bw) tables.emplace_back("avx512", &avx512);
  return tables;
#endif
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto& [name, table] : usable_tables()) names.push_back(name);
  return names;
}

const KernelTable& table_for(const std::string& instruction_set) {
  for (const auto& [name, table] : usable_tables()) {
    if (name == instruction_set) return *table;
  }
  throw std::invalid_argument("this CPU cannot run " + instruction_set);
}

}  // namespace fastcast
