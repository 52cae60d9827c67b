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
  require(readout->ndim() == 2 && readout->shape(0) == program.terms() && readout->shape(1) > 0,
          "the readout does not fit the features");
  program.set_readout(readout->data(), readout->shape(1));
}

template <class T>
RowProgram<T> polynomial(const std::string& isa, const Contiguous<T>& scaling,
                         const Contiguous<Index>& segments, const Contiguous<Index>& stems,
                         bool has_bias, const std::optional<Contiguous<T>>& readout) {
  RowProgram<T> program = scaling_only(isa, scaling);
  program.is_polynomial = true;
  program.has_bias = has_bias;
  program.segments = records<Segment>(segments);
  program.stems = records<Stem>(stems);
  program.features = has_bias + program.inputs;
  for (const Segment& segment : program.segments) program.features += segment.length;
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
  const ReleaseGilFor release(program.cycles(x.rows));
  return program.run(x, out.data, out.row_step, threads);
}

// Returns the result in a new array. Returns None if the input is large, needs converting or gives
// a result that is not finite, and Python then takes its checked path.
template <class T>
py::object try_run(const RowProgram<T>& program, py::handle inputs, Index threads) {
  constexpr Index kMostValues = 1 << 16;
  const auto* x = plain_array<T>(inputs, 2);
  if (!x || x->dimensions[1] != program.inputs ||
      x->dimensions[0] > kMostValues / program.width()) {
    return py::none();
  }
  py::object out = new_array<T>({x->dimensions[0], program.width()});
  return run(program, inputs, out, threads) ? out : py::none();
}

template <class T>
void bind(py::module_& module, const char* name) {
  py::class_<RowProgram<T>>(module, name)
      .def_static("polynomial", polynomial<T>)
      .def_static("elm", elm<T>)
      .def("__call__", run<T>)
      .def("try_run", try_run<T>);
}

}  // namespace

void bind_rows(py::module_& module) {
  bind<float>(module, "RowProgram32");
  bind<double>(module, "RowProgram64");
}

}  // namespace fastcast
