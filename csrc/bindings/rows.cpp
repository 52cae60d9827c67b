#include "bindings/arrays.hpp"
#include "runtime/row_program.hpp"

namespace fastcast {
namespace {

template <class Record>
std::vector<Record> records(const Contiguous<Index>& table) {
  require(table.ndim() == 2 && table.shape(1) * sizeof(Index) == sizeof(Record), "malformed table");
  const auto* first = reinterpret_cast<const Record*>(table.data());
  return {first, first + table.shape(0)};
}

template <class T>
RowProgram<T> scaling_only(const std::string& isa, const Contiguous<T>& scaling) {
  require(scaling.ndim() == 2 && scaling.shape(0) == 3, "scaling must be (3, inputs)");
  RowProgram<T> program;
  program.table = &table_for(isa);
  program.inputs = scaling.shape(1);
  program.center = padded(scaling.data(0), program.inputs);
  program.gain = padded(scaling.data(1), program.inputs);
  program.offset = padded(scaling.data(2), program.inputs);
  return program;
}

template <class T>
void set_readout(RowProgram<T>& program, const std::optional<Contiguous<T>>& readout) {
  if (!readout) return;
  const int terms_axis = program.is_polynomial ? 0 : 1;
  require(
      readout->ndim() == 2 && readout->shape(terms_axis) == program.features + !program.has_bias,
      "the readout does not fit the features");
  program.outputs = readout->shape(1 - terms_axis);
  program.readout = padded(readout->data(), readout->size());
}

template <class T>
RowProgram<T> polynomial(const std::string& isa, const Contiguous<T>& scaling,
                         const Contiguous<Index>& runs, const Contiguous<Index>& stems,
                         bool has_bias, const std::optional<Contiguous<T>>& readout) {
  RowProgram<T> program = scaling_only(isa, scaling);
  program.is_polynomial = true;
  program.has_bias = has_bias;
  program.runs = records<Run>(runs);
  program.stems = records<Stem>(stems);
  program.features = has_bias + program.inputs;
  for (const Run& run : program.runs) program.features += run.length;
  set_readout(program, readout);
  return program;
}

template <class T>
RowProgram<T> elm(const std::string& isa, const Contiguous<T>& scaling,
                  const Contiguous<T>& weights, const Contiguous<T>& bias, Activation activation,
                  const std::optional<Contiguous<T>>& readout) {
  RowProgram<T> program = scaling_only(isa, scaling);
  require(
      weights.ndim() == 2 && weights.shape(0) == program.inputs && weights.shape(1) == bias.size(),
      "weights must be (inputs, nodes)");
  program.hidden = {weights.data(), bias.data(), program.inputs, bias.size(),
                    program.kernels().panel};
  program.activation = activation;
  program.features = program.inputs + bias.size();
  set_readout(program, readout);
  return program;
}

template <class T>
bool run(const RowProgram<T>& program, py::handle inputs, py::handle outputs, Index threads) {
  const auto x = matrix_view<const T>(inputs, program.inputs);
  const auto out = matrix_view<T>(outputs, program.width());
  require(out.rows == x.rows && out.column_step == 1, "the output has the wrong layout");
  const ReleaseGilFor release(x.rows * program.cycles_per_row());
  return program.run(x, out.data, out.row_step, threads);
}

template <class T>
void bind(py::module_& module, const char* name) {
  py::class_<RowProgram<T>>(module, name)
      .def_static("polynomial", polynomial<T>)
      .def_static("elm", elm<T>)
      .def("run", run<T>);
}

}  // namespace

void bind_rows(py::module_& module) {
  bind<float>(module, "RowProgram32");
  bind<double>(module, "RowProgram64");
}

}  // namespace fastcast
