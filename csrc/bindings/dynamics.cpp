#include "bindings/arrays.hpp"
#include "runtime/stepper.hpp"

namespace fastcast {
namespace {

Simulator make_simulator(const RowProgram<double>& program, std::vector<Index> y_taps,
                         std::vector<Index> u_taps, Index u_channels, Index y_depth, Index u_depth,
                         bool difference, double limit) {
  bool fits = static_cast<Index>(y_taps.size() + u_taps.size()) == program.inputs &&
              program.outputs > 0 && y_depth >= difference;
  for (const Index tap : y_taps) fits &= -y_depth * program.outputs <= tap && tap < 0;
  for (const Index tap : u_taps) fits &= -u_depth * u_channels <= tap && tap < u_channels;
  require(fits, "the taps do not fit the model");
  return {program, y_taps, u_taps, u_channels, y_depth, u_depth, difference, limit};
}

void simulate(const Simulator& s, py::handle y_past, py::handle u_past, py::handle u,
              const py::array& out, py::array_t<Index, py::array::c_style> valid_steps,
              Index threads) {
  const Index outputs = s.program.outputs, steps = out.shape(1) / outputs,
              count = valid_steps.size();
  const SimulationBatch runs{matrix_view<const double>(y_past, s.y_depth * outputs),
                             matrix_view<const double>(u_past, s.u_depth * s.u_channels),
                             matrix_view<const double>(u, steps * s.u_channels),
                             matrix_view<double>(out, steps * outputs),
                             valid_steps.mutable_data(),
                             steps};
  const auto fits = [&](const auto& m) { return m.rows == count && m.column_step == 1; };
  require(fits(runs.y_past) && fits(runs.u_past) && fits(runs.u) && fits(runs.out),
          "the runs have the wrong layout");
  const ReleaseGilFor release(steps * s.program.cycles(count));
  s.run(runs, threads);
}

Buffer<double> copy_of(const Contiguous<double>& values, Index size) {
  require(values.size() == size, "an array does not fit the model");
  return {values.data(), values.data() + size};
}

Stepper make_stepper(const Simulator& simulator, const std::optional<Stepper::Program>& encoder,
                     const std::optional<Stepper::Program>& decoder,
                     const Contiguous<double>& triangle, const Contiguous<double>& floor,
                     const Contiguous<double>& mean, double forgetting, Index floor_rows) {
  const Index terms = simulator.program.features + 1, columns = terms + simulator.program.outputs;
  return {simulator,
          encoder,
          decoder,
          {copy_of(triangle, terms * columns), copy_of(floor, terms * terms),
           copy_of(mean, columns - 1), forgetting, floor_rows}};
}

// Returns the data of a 1-D float64 array of length n, or null for anything else.
char* row_data(py::handle value, Index n, Index& stride) {
  const auto* array = plain_array<double>(value, 1);
  if (!array || array->dimensions[0] != n) return nullptr;
  stride = array->strides[0];
  return array->data;
}

// Reads n finite numbers without allocating: from None, a float, a list of floats or an array.
bool read(py::handle value, Index n, double* to) {
  PyObject* object = value.ptr();
  Index stride;
  if (value.is_none()) return n == 0;
  if (PyFloat_Check(object) && n == 1) {
    *to = PyFloat_AS_DOUBLE(object);
  } else if (const char* data = row_data(value, n, stride)) {
    for (Index i = 0; i < n; ++i) to[i] = *reinterpret_cast<const double*>(data + i * stride);
  } else if ((PyList_Check(object) || PyTuple_Check(object)) &&
             PySequence_Fast_GET_SIZE(object) == n) {
    for (Index i = 0; i < n; ++i) {
      PyObject* item = PySequence_Fast_GET_ITEM(object, i);
      if (!PyFloat_Check(item)) return false;
      to[i] = PyFloat_AS_DOUBLE(item);
    }
  } else {
    return false;
  }
  return std::all_of(to, to + n, [](double each) { return std::isfinite(each); });
}

template <bool Commit>
py::object predict(Stepper& stepper, py::handle u, py::object out) {
  const Index n = stepper.channels();
  if (out.is_none()) out = new_array<double>({n});
  Index stride;
  char* data = row_data(out, n, stride);
  if (!data || !py::reinterpret_borrow<py::array>(out).writeable() ||
      !read(u, stepper.simulator().u_channels, stepper.input()) || !stepper.predict()) {
    return py::none();
  }
  for (Index i = 0; i < n; ++i) *reinterpret_cast<double*>(data + i * stride) = stepper.output()[i];
  if (Commit) stepper.commit();
  return out;
}

template <bool (Stepper::*Record)() noexcept>
bool record(Stepper& stepper, py::handle y, py::handle u) {
  return read(y, stepper.channels(), stepper.measurement()) &&
         read(u, stepper.simulator().u_channels, stepper.input()) && (stepper.*Record)();
}

py::array_t<double> kept_rows(History& history) {
  return py::array_t<double>(history.kept(), history.oldest());
}

void reset(Stepper& stepper, const Contiguous<double>& y, const Contiguous<double>& u) {
  require(y.size() == stepper.y().kept() && u.size() == stepper.u().kept(), "wrong history");
  std::copy_n(y.data(), y.size(), stepper.y().oldest());
  std::copy_n(u.data(), u.size(), stepper.u().oldest());
}

py::object learned(const Stepper& stepper) {
  if (!stepper.learned()) return py::none();
  return py::array_t<double>({stepper.targets(), stepper.terms()}, stepper.learned());
}

}  // namespace

void bind_dynamics(py::module_& module) {
  py::class_<Simulator>(module, "Simulator").def(py::init(&make_simulator)).def("run", simulate);
  py::class_<Stepper>(module, "Stepper")
      .def(py::init(&make_stepper))
      .def("predict", predict<false>)
      .def("step", predict<true>)
      .def("observe", record<&Stepper::observe>)
      .def("learn", record<&Stepper::learn>)
      .def("simulate",
           [](const Stepper& stepper, py::handle y_past, py::handle u_past, py::handle u,
              const py::array& out, py::array_t<Index, py::array::c_style> valid_steps,
              Index threads) {
             simulate(stepper.simulator(), y_past, u_past, u, out, valid_steps, threads);
           })
      .def("history", [](Stepper& s) { return py::make_tuple(kept_rows(s.y()), kept_rows(s.u())); })
      .def("reset", reset)
      .def("learned", learned)
      .def("copy", [](const Stepper& stepper) { return stepper; });
}

}  // namespace fastcast
