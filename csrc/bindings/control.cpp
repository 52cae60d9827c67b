#include "bindings/loop.hpp"
#include "runtime/controller.hpp"

namespace fastcast {
namespace {

Controller make_controller(const Simulator& model, const Stepper& observer, py::handle plan) {
  const auto number = [&](const char* name) { return plan.attr(name).cast<Index>(); };
  const auto list = [&](const char* name) { return plan.attr(name).cast<std::vector<Index>>(); };
  const Index channels = number("channels"), width = model.width();
  const auto controls = list("controls"), measured = list("measured");
  const bool reduces = py::len(plan.attr("encoder"));
  ControlSettings s{number("horizon"),
                    number("steps"),
                    channels,
                    number("max_iterations"),
                    controls,
                    measured,
                    copy_of(plan.attr("by_control"), 7 * controls.size()),
                    copy_of(plan.attr("by_output"), 8 * channels),
                    copy_of(plan.attr("offset"), (1 + observer.channels()) * width),
                    copy_of(plan.attr("output"), (1 + width) * channels),
                    copy_of(plan.attr("encoder"), reduces ? (1 + channels) * width : 0),
                    plan.attr("unit").cast<double>(),
                    plan.attr("residual_rate").cast<double>()};
  const Simulator& seen = observer.simulator();
  bool fits =
      0 < s.horizon && s.horizon <= s.steps && !controls.empty() &&
      static_cast<Index>(controls.size() + measured.size()) == model.u_channels &&
      seen.u_channels == model.u_channels && seen.u_depth == model.u_depth &&
      observer.channels() == (reduces ? width : channels) &&
      seen.latent - observer.channels() >= (model.latent ? model.latent : model.y_depth * width);
  for (const auto* each : {&controls, &measured}) {
    for (const Index input : *each) fits &= 0 <= input && input < model.u_channels;
  }
  require(fits, "the controller does not fit the model");
  return {model, observer, std::move(s)};
}

// Reads finite values as (steps, n): a number, a row, or a row for each step of the horizon or of
// the prediction. The last one is held.
bool read_steps(py::handle value, const ControlSettings& s, Index n, double* to) {
  Index given = n;
  const auto* array = plain_array<double>(value, 2);
  if (!array && n == 1) array = plain_array<double>(value, 1);
  if (PyFloat_Check(value.ptr())) {
    std::fill_n(to, n, PyFloat_AS_DOUBLE(value.ptr()));
  } else if (array && (array->dimensions[0] == s.horizon || array->dimensions[0] == s.steps)) {
    if (array->nd == 2 && array->dimensions[1] != n) return false;
    given = array->dimensions[0] * n;
    for (Index i = 0; i < given; ++i) {
      const Index at = i / n * array->strides[0] + i % n * array->strides[array->nd - 1];
      to[i] = *reinterpret_cast<const double*>(array->data + at);
    }
  } else if (!read_row(value, n, to)) {
    return false;
  }
  for (Index i = given; i < s.steps * n; ++i) to[i] = to[i - n];
  return std::all_of(to, to + given, [](double each) { return std::isfinite(each); });
}

py::object solve(Controller& c, py::handle setpoint, py::object out, py::handle measured) {
  const Index n = c.last.size();
  if (out.is_none()) out = new_array<double>({n});
  Index stride;
  char* data = writable_row(out, n, stride);
  if (!data || !read_steps(setpoint, c.s, c.s.channels, c.setpoint.data())) return py::none();
  if (measured.is_none()) {
    c.hold_measured();
  } else if (c.s.measured.empty() ||
             !read_steps(measured, c.s, c.s.measured.size(), c.preview.data())) {
    c.hold_measured();
    return py::none();
  }
  c.solve();
  c.inputs_at(0, c.applied.data());
  for (Index i = 0; i < n; ++i) *reinterpret_cast<double*>(data + i * stride) = c.applied[i];
  return out;
}

bool observe(Controller& c, py::handle y, py::handle u) {
  if (!read_row(y, c.s.channels, c.measurement.data()) ||
      !read_row(u, c.applied.size(), c.applied.data())) {
    return false;
  }
  return c.observe(), true;
}

void restart(Controller& c, py::handle last, py::handle residual, py::handle plan) {
  c.last = copy_of(last, c.last.size());
  c.residual = copy_of(residual, c.residual.size());
  c.plan = copy_of(plan, c.plan.size());
  c.restart();
}

py::array_t<double> planned(const Controller& c) {
  const Index inputs = c.last.size();
  py::array_t<double> rows({c.s.horizon, inputs});
  for (Index t = 0; t < c.s.horizon; ++t) c.inputs_at(t, rows.mutable_data() + t * inputs);
  return rows;
}

py::array_t<double> copied(const Buffer<double>& values) {
  return py::array_t<double>(values.size(), values.data());
}

}  // namespace

void bind_control(py::module_& module) {
  py::class_<Controller>(module, "Controller")
      .def(py::init(&make_controller))
      .def("solve", solve)
      .def("observe", observe)
      .def("restart", restart)
      .def("planned", planned)
      .def("predicted", [](const Controller& c) { return copied(c.prediction); })
      .def_readonly("observer", &Controller::observer)
      .def_property_readonly("last", [](const Controller& c) { return copied(c.last); })
      .def_property_readonly("residual", [](const Controller& c) { return copied(c.residual); })
      .def_property_readonly("status", [](const Controller& c) { return int(c.status); })
      .def_property_readonly("converged", [](const Controller& c) { return c.result.converged; })
      .def_property_readonly("iterations", [](const Controller& c) { return c.result.iterations; });
}

}  // namespace fastcast
