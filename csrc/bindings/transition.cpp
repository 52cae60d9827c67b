#include "bindings/transition.hpp"

namespace fastcast {
namespace {

Simulator make_simulator(const RowProgram<double>& program, std::vector<Index> y_taps,
                         std::vector<Index> u_taps, Index u_channels, Index y_depth, Index u_depth,
                         Index latent, bool difference, double limit) {
  bool fits = static_cast<Index>(y_taps.size() + u_taps.size()) == program.inputs &&
              program.outputs > 0 && y_depth >= difference && 0 <= latent &&
              latent < program.outputs && (!latent || y_depth == 1);
  for (const Index tap : y_taps) fits &= -y_depth * program.outputs <= tap && tap < 0;
  for (const Index tap : u_taps) fits &= -u_depth * u_channels <= tap && tap < u_channels;
  require(fits, "the taps do not fit the model");
  return {program, y_taps, u_taps, u_channels, y_depth, u_depth, latent, difference, limit};
}

// Each row of y and u must hold a run's history and then its steps.
void require_runs(const Simulator& s, const py::array& y, const py::array& u, Index steps) {
  require(steps >= 0 && y.ndim() == 2 && u.ndim() == 2 && y.shape(0) == u.shape(0) &&
              y.shape(1) == (s.y_depth + steps) * s.width() &&
              u.shape(1) == (s.u_depth + steps) * s.u_channels,
          "the runs do not fit the model");
}

ErrorRuns error_runs(const Simulator& s, const Contiguous<double>& y, const Contiguous<double>& u,
                     const Contiguous<double>& errors, const Contiguous<double>& gain,
                     const Contiguous<Index>& lengths, bool trains_nodes) {
  const Index count = lengths.size(), measured = s.width() - s.latent;
  require(errors.ndim() == 3 && errors.shape(0) == count && errors.shape(2) == measured &&
              gain.size() == measured,
          "the errors do not fit the model");
  const Index steps = errors.shape(1);
  require_runs(s, y, u, steps);
  require(y.shape(0) == count && std::all_of(lengths.data(), lengths.data() + count,
                                             [&](Index each) { return each <= steps; }),
          "the lengths do not fit the runs");
  return {y.data(),       u.data(), errors.data(), gain.data(),
          lengths.data(), count,    steps,         trains_nodes};
}

Index count_weights(const Simulator& s, bool trains_nodes) {
  const Index nodes = trains_nodes ? s.view().model.hidden.outputs : 0;
  return s.width() * s.program.terms() + (s.program.inputs + 1) * nodes;
}

Index count_starts(const Simulator& s) { return s.latent ? s.latent : s.y_depth * s.width(); }

py::tuple normal_equations(const Simulator& s, const Contiguous<double>& y,
                           const Contiguous<double>& u, const Contiguous<double>& errors,
                           const Contiguous<double>& gain, const Contiguous<Index>& lengths,
                           bool trains_nodes) {
  const ErrorRuns runs = error_runs(s, y, u, errors, gain, lengths, trains_nodes);
  const Index weights = count_weights(s, trains_nodes), starts = count_starts(s);
  py::array_t<double> gram({weights + 1, weights + 1});
  py::array_t<double> by_start({runs.count, starts, weights + 1 + starts});
  const NormalEquations out{gram.mutable_data(), by_start.mutable_data(), weights, starts};
  {
    const py::gil_scoped_release release;
    const Transition view = s.view();
    Buffer<double> workspace(s.kernels().sensitivity_workspace(view, out));
    s.kernels().normal_equations(view, runs, out, workspace.data());
  }
  return py::make_tuple(gram, by_start);
}

py::tuple gradients(const Simulator& s, const Contiguous<double>& y, const Contiguous<double>& u,
                    const Contiguous<double>& errors, const Contiguous<double>& gain,
                    const Contiguous<Index>& lengths, bool trains_nodes) {
  const ErrorRuns runs = error_runs(s, y, u, errors, gain, lengths, trains_nodes);
  const Index starts = count_starts(s);
  py::array_t<double> by_weights(count_weights(s, trains_nodes)), by_start({runs.count, starts});
  double *const to_weights = by_weights.mutable_data(), *const to_start = by_start.mutable_data();
  {
    const py::gil_scoped_release release;
    const Transition view = s.view();
    Buffer<double> workspace(s.kernels().gradient_workspace(view, runs.steps));
    s.kernels().gradients(view, runs, starts, to_weights, to_start, workspace.data());
  }
  return py::make_tuple(by_weights, by_start);
}

}  // namespace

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

py::array_t<double> slopes(const Simulator& s, const Contiguous<double>& y,
                           const Contiguous<double>& u, Index steps) {
  require_runs(s, y, u, steps);
  const Index count = y.shape(0), size = s.width() * s.program.inputs;
  py::array_t<double> result({count, steps, s.width(), s.program.inputs});
  double* out = result.mutable_data();
  const ReleaseGilFor release(4 * count * steps * s.program.cycles(1));
  const Transition view = s.view();
  Scratch<double> workspace(s.kernels().linearise_workspace(view));
  for (Index run = 0; run < count; ++run) {
    const double* y_now = y.data() + (run * (s.y_depth + steps) + s.y_depth) * s.width();
    const double* u_now = u.data() + (run * (s.u_depth + steps) + s.u_depth) * s.u_channels;
    for (Index t = 0; t < steps; ++t, out += size)
      s.kernels().slopes(view, y_now + t * s.width(), u_now + t * s.u_channels, out,
                         workspace.data());
  }
  return result;
}

void bind_transition(py::module_& module) {
  py::class_<Simulator>(module, "Simulator")
      .def(py::init(&make_simulator))
      .def("simulate", simulate)
      .def("slopes", slopes)
      .def("normal_equations", normal_equations)
      .def("gradients", gradients);
}

}  // namespace fastcast
