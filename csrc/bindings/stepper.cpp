#include "runtime/stepper.hpp"

#include "bindings/loop.hpp"
#include "bindings/transition.hpp"

namespace fastcast {
namespace {

RlsStart rls_start(const Simulator& s, py::handle start) {
  const Index terms = s.program.features + 1, columns = terms + s.width();
  return {copy_of(start.attr("triangle"), terms * columns),
          copy_of(start.attr("floor"), terms * terms), copy_of(start.attr("mean"), columns - 1),
          start.attr("forgetting").cast<double>(), start.attr("floor_rows").cast<Index>()};
}

FilterStart filter_start(const Simulator& s, py::handle start) {
  const Index weights = py::len(start.attr("weights")) ? s.width() * s.program.terms() : 0;
  return {copy_of(start.attr("process"), s.width()),
          copy_of(start.attr("measurement"), s.width() - s.latent),
          copy_of(start.attr("mean"), s.width()),
          copy_of(start.attr("variance"), s.width()),
          copy_of(start.attr("weights"), weights * weights),
          copy_of(start.attr("first"), weights * weights),
          start.attr("rate").cast<double>()};
}

Stepper make_stepper(const Simulator& s, const std::optional<Stepper::Program>& encoder,
                     const std::optional<Stepper::Program>& decoder, py::handle rls,
                     py::handle filter) {
  require(!s.latent || !(filter.is_none() || encoder || decoder), "a latent state needs a filter");
  return {s, encoder, decoder, rls.is_none() ? std::nullopt : std::optional(rls_start(s, rls)),
          filter.is_none() ? std::nullopt : std::optional(filter_start(s, filter))};
}

bool read(py::handle value, Index n, double* to, bool allows_nan = false) {
  return read_row(value, n, to) && std::all_of(to, to + n, [=](double each) {
           return std::isfinite(each) || (allows_nan && each != each);
         });
}

template <bool Commit>
py::object predict(Stepper& stepper, py::handle u, py::object out) {
  const Index n = stepper.channels();
  if (out.is_none()) out = new_array<double>({n});
  Index stride;
  char* data = writable_row(out, n, stride);
  if (!data || !read(u, stepper.simulator().u_channels, stepper.input()) || !stepper.predict()) {
    return py::none();
  }
  for (Index i = 0; i < n; ++i) *reinterpret_cast<double*>(data + i * stride) = stepper.output()[i];
  if (Commit) stepper.commit();
  return out;
}

template <bool (Stepper::*Record)() noexcept>
bool record(Stepper& stepper, py::handle y, py::handle u) {
  return read(y, stepper.channels(), stepper.measurement(), stepper.is_latent()) &&
         read(u, stepper.simulator().u_channels, stepper.input()) && (stepper.*Record)();
}

// Observes each row in turn, and writes the prediction that preceded it. Returns the rows done.
Index follow(Stepper& stepper, const Contiguous<double>& y, const Contiguous<double>& u,
             py::array_t<double, py::array::c_style> out) {
  const Index outputs = stepper.channels(), inputs = stepper.simulator().u_channels;
  const Index rows = y.size() / outputs;
  require(stepper.is_latent() && u.size() == rows * inputs && out.size() == rows * outputs,
          "the rows do not fit the model");
  double* predicted = out.mutable_data();
  const ReleaseGilFor release(10 * rows * stepper.simulator().program.cycles(1));
  for (Index t = 0; t < rows; ++t) {
    std::copy_n(y.data() + t * outputs, outputs, stepper.measurement());
    std::copy_n(u.data() + t * inputs, inputs, stepper.input());
    if (!stepper.observe()) return t;
    std::copy_n(stepper.filter()->predicted(), outputs, predicted + t * outputs);
  }
  return rows;
}

py::array_t<double> kept_rows(History& history) {
  return py::array_t<double>(history.kept(), history.oldest());
}

void reset(Stepper& stepper, const Contiguous<double>& y, const Contiguous<double>& u,
           const std::optional<Contiguous<double>>& covariance) {
  const Index n = stepper.y().kept();
  require(y.size() == n && u.size() == stepper.u().kept(), "wrong history");
  require(!covariance || (stepper.filter() && covariance->size() == n * n), "wrong covariance");
  std::copy_n(y.data(), n, stepper.y().oldest());
  std::copy_n(u.data(), u.size(), stepper.u().oldest());
  stepper.restart();
  for (Index i = 0; covariance && i < n; ++i) {
    const Matrix<double> to = stepper.filter()->state_covariance();
    std::copy_n(covariance->data() + i * n, n, to.data + i * to.row_step);
  }
}

py::object learned(const Stepper& stepper) {
  if (!stepper.has_learned()) return py::none();
  const Simulator& s = stepper.simulator();
  py::array_t<double> weights(s.width() * s.program.terms());
  double* to = weights.mutable_data();
  for (Index k = 0; k < s.width(); ++k) {
    for (Index j = 0; j < s.program.terms(); ++j) *to++ = s.weight(j, k);
  }
  return weights;
}

py::object covariances(Stepper& stepper) {
  if (!stepper.filter()) return py::none();
  const auto copied = [](const Matrix<double>& m) {
    const Index size = sizeof(double);
    return py::array_t<double>({m.rows, m.columns}, {m.row_step * size, size}, m.data);
  };
  return py::make_tuple(copied(stepper.filter()->state_covariance()),
                        copied(stepper.filter()->weight_covariance()));
}

py::object triangle(const Stepper& stepper) {
  if (!stepper.least_squares()) return py::none();
  const Index terms = stepper.simulator().program.features + 1;
  return py::array_t<double>({terms, terms + stepper.simulator().width()},
                             stepper.least_squares()->triangle());
}

}  // namespace

void bind_stepper(py::module_& module) {
  py::class_<Stepper>(module, "Stepper")
      .def(py::init(&make_stepper))
      .def("predict", predict<false>)
      .def("step", predict<true>)
      .def("observe", record<&Stepper::observe>)
      .def("learn", record<&Stepper::learn>)
      .def("follow", follow)
      .def("simulate",
           [](const Stepper& stepper, py::handle y_past, py::handle u_past, py::handle u,
              const py::array& out, py::array_t<Index, py::array::c_style> valid_steps,
              Index threads) {
             simulate(stepper.simulator(), y_past, u_past, u, out, valid_steps, threads);
           })
      .def("slopes",
           [](const Stepper& stepper, const Contiguous<double>& y, const Contiguous<double>& u,
              Index steps) { return slopes(stepper.simulator(), y, u, steps); })
      .def("history", [](Stepper& s) { return py::make_tuple(kept_rows(s.y()), kept_rows(s.u())); })
      .def("reset", reset, py::arg("y"), py::arg("u"), py::arg("covariance") = py::none())
      .def("learned", learned)
      .def("covariances", covariances)
      .def("triangle", triangle)
      .def("copy", [](const Stepper& stepper) { return stepper; });
}

}  // namespace fastcast
