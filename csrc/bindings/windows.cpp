// The forecasting kernels. They keep nothing between calls, and callers share blocks among threads.
#include <algorithm>
#include <vector>

#include "bindings/window_arrays.hpp"
#include "runtime/buffer.hpp"
#include "runtime/dispatch.hpp"

namespace fastcast {
namespace {

using Indices = Contiguous<Index>;

// Holds the arrays of a PanelWindows, having checked that no window leaves the panel.
class CheckedWindows {
 public:
  explicit CheckedWindows(py::handle from)
      : values_(from.attr("values")),
        targets_(from.attr("targets")),
        starts_(from.attr("starts")),
        origins_(from.attr("origins")),
        steps_(from.attr("steps")) {
    require(values_.ndim() == 2 && steps_.ndim() == 2, "the windows have the wrong shape");
    view = {matrix_view<const double>(values_, values_.shape(1)),
            from.attr("past_channels").cast<Index>(),
            from.attr("horizon").cast<Index>(),
            targets_.data(),
            starts_.data(),
            origins_.data(),
            matrix_view<const Index>(steps_, steps_.shape(1))};
    const Index count = origins_.size();
    require(targets_.size() == count && starts_.size() == count && view.steps.rows == count &&
                view.steps.columns > 0 && view.horizon >= 0,
            "the windows have the wrong shape");
    for (Index i = 0; i < count; ++i) {
      require(0 <= view.starts[i] && view.starts[i] <= view.origins[i] &&
                  view.origins[i] <= view.values.columns - view.horizon && 0 <= view.targets[i] &&
                  view.targets[i] < view.values.rows,
              "a window lies outside the panel");
    }
  }

  Index count() const { return view.steps.rows; }
  Index samples() const { return view.steps.rows * view.steps.columns; }

  PanelWindows view;

 private:
  Contiguous<double> values_;
  Indices targets_, starts_, origins_;
  py::array_t<Index> steps_;
};

const Summary* checked_summaries(const Indices& table, const PanelWindows& w) {
  require(table.ndim() == 2 && table.shape(1) * sizeof(Index) == sizeof(Summary),
          "the summaries have the wrong shape");
  const auto* summaries = reinterpret_cast<const Summary*>(table.data());
  for (const Summary* s = summaries; s < summaries + table.shape(0); ++s) {
    require(s->channel < w.values.rows && s->count > 0 && s->stride > 0 && s->lag >= 0 &&
                s->period >= 0 && (s->statistic < Statistic::median || s->count <= kMostSorted),
            "a summary does not fit the panel");
  }
  return summaries;
}

// Runs a kernel on so much working memory, with the GIL released.
template <class T, class Kernel>
void with_workspace(Index size, Kernel kernel) {
  const py::gil_scoped_release release;
  Scratch<T> workspace(size + kWidestVector);
  kernel(workspace.data());
}

py::array_t<double> statistics(const WindowKernels& kernels, py::handle windows,
                               const Indices& table) {
  const CheckedWindows w(windows);
  const Summary* summaries = checked_summaries(table, w.view);
  const Index count = table.shape(0);
  py::array_t<double> out({w.samples(), count});
  double* const to = out.mutable_data();
  with_workspace<double>(kSampleTile * count, [&](double* workspace) {
    kernels.statistics(w.view, summaries, count, to, workspace);
  });
  return out;
}

py::tuple scaled_statistics(const WindowKernels& kernels, py::handle windows, const Indices& table,
                            py::handle from) {
  const CheckedWindows w(windows);
  const Summary* summaries = checked_summaries(table, w.view);
  const Index count = table.shape(0);
  const Contiguous<double> center(from.attr("center")), gain(from.attr("gain"));
  const WindowScaling scaling{center.data(), gain.data(), from.attr("relative").cast<Index>(),
                              from.attr("limit").cast<double>()};
  require(center.size() == w.count() * count && gain.size() == center.size() &&
              0 < scaling.relative && scaling.relative <= count,
          "the scaling does not fit the windows");
  py::array_t<float> out({w.samples(), count});
  py::array_t<double> references(w.samples());
  float* const to = out.mutable_data();
  double* const reference = references.mutable_data();
  with_workspace<double>(2 * kSampleTile * count, [&](double* workspace) {
    kernels.scaled_statistics(w.view, summaries, count, scaling, to, reference, workspace);
  });
  return py::make_tuple(out, references);
}

py::tuple theta(const WindowKernels& kernels, py::handle from, py::handle windows) {
  const CheckedWindows w(windows);
  const Contiguous<double> alphas(from.attr("alphas"));
  const auto size = [&](const char* name) { return from.attr(name).cast<Index>(); };
  const auto number = [&](const char* name) { return from.attr(name).cast<double>(); };
  const ThetaPlan plan{size("season"),
                       size("span"),
                       size("fewest_averaged"),
                       size("fewest_sloped"),
                       alphas.data(),
                       alphas.size(),
                       number("season_fade"),
                       number("shrinkage"),
                       number("drift_share"),
                       number("variance_fade"),
                       number("multiplicative_share"),
                       number("least_factor")};
  require(plan.season > 0 && plan.span > 0, "the season must be positive");
  py::array_t<double> mean({w.count(), w.view.horizon}), deviation({w.count(), w.view.horizon});
  double *const means = mean.mutable_data(), *const deviations = deviation.mutable_data();
  with_workspace<double>(kernels.theta_workspace(plan, w.view.horizon), [&](double* workspace) {
    kernels.theta(plan, w.view, means, deviations, workspace);
  });
  return py::make_tuple(mean, deviation);
}

py::array_t<double> profiles(const WindowKernels& kernels, const Contiguous<double>& values,
                             const Indices& bounds, Index season) {
  const Index count = bounds.size() - 1, *edges = bounds.data();
  require(count >= 0 && season > 0 && edges[0] >= 0 && edges[count] <= values.size() &&
              std::is_sorted(edges, edges + count + 1),
          "a series lies outside the values");
  py::array_t<double> out({count, Index{sizeof(SeriesProfile) / sizeof(double)}});
  auto* const to = reinterpret_cast<SeriesProfile*>(out.mutable_data());
  {
    const py::gil_scoped_release release;
    kernels.profiles(values.data(), edges, count, season, to);
  }
  return out;
}

using Tables = std::vector<std::pair<Contiguous<float>, Indices>>;

// A network's shape and inputs, checked against the length of its weights.
class CheckedNetwork {
 public:
  CheckedNetwork(py::handle plan, const Tables& tables, Index weights)
      : bounds_(plan.attr("input_rows")) {
    require(bounds_.ndim() == 2 && bounds_.shape(0) == 4 && !tables.empty(), "no inputs");
    shape = {bounds_.shape(1), plan.attr("width").cast<Index>(), plan.attr("depth").cast<Index>()};
    samples = tables[0].second.size();
    Index columns = 0;
    for (const auto& [table, index] : tables) {
      require(table.ndim() == 2 && index.size() == samples, "an input table has the wrong shape");
      const Index *first = index.data(), rows = table.shape(0);
      require(std::all_of(first, first + samples, [=](Index i) { return 0 <= i && i < rows; }),
              "a sample lies outside its input table");
      tables_.push_back({matrix_view<const float>(table, table.shape(1)), first});
      columns += table.shape(1);
    }
    const Index hidden = (shape.inputs + 1 + (shape.depth - 1) * (shape.width + 1)) * shape.width;
    require(columns == shape.inputs && shape.depth > 0 && shape.width > 0 &&
                shape.width % kNetworkOutputs == 0 &&
                weights == hidden + (shape.width + 1) * kNetworkOutputs + shape.inputs,
            "the weights do not fit the network");
    inputs = {tables_.data(),     static_cast<Index>(tables_.size()),
              bounds_.data(0, 0), bounds_.data(1, 0),
              bounds_.data(2, 0), bounds_.data(3, 0)};
  }

  NetworkShape shape;
  NetworkInputs inputs;
  Index samples;

 private:
  Contiguous<float> bounds_;
  std::vector<InputTable> tables_;
};

py::array_t<float> network_quantiles(const WindowKernels& kernels, py::handle plan,
                                     const Tables& tables) {
  const Contiguous<float> weights(plan.attr("weights"));
  const CheckedNetwork network(plan, tables, weights.size());
  const Buffer<float> aligned = padded(weights.data(), weights.size());
  py::array_t<float> out({network.samples, kNetworkOutputs});
  float* const to = out.mutable_data();
  with_workspace<float>(kernels.network_workspace(network.shape), [&](float* workspace) {
    kernels.network_forward(network.shape, aligned.data(), network.inputs, network.samples, to,
                            workspace);
  });
  return out;
}

py::array_t<float> train_network(const WindowKernels& kernels, py::handle plan,
                                 const Contiguous<float>& start, const Tables& tables,
                                 const Contiguous<float>& answers, py::handle schedule) {
  require(start.ndim() == 2 && start.shape(0) == 4, "the state has the wrong shape");
  const Index size = start.shape(1);
  const CheckedNetwork network(plan, tables, size);
  const Indices order(schedule.attr("order"));
  const Contiguous<float> levels(plan.attr("levels")), rate(schedule.attr("rate")),
      averaging(schedule.attr("averaging")), decay(schedule.attr("decay")),
      keep(schedule.attr("keep"));
  require(order.ndim() == 2 && rate.size() == order.shape(0) && averaging.size() == rate.size() &&
              levels.size() == kNetworkOutputs && decay.size() == size && keep.size() > 0 &&
              answers.size() == network.samples &&
              std::all_of(order.data(), order.data() + order.size(),
                          [&](Index i) { return 0 <= i && i < network.samples; }),
          "the schedule does not fit the samples");
  const auto setting = [&](const char* name) { return schedule.attr(name).cast<float>(); };
  const TrainingRun run{matrix_view<const Index>(order, order.shape(1)),
                        matrix_view<const float>(keep, network.shape.width),
                        answers.data(),
                        levels.data(),
                        rate.data(),
                        averaging.data(),
                        decay.data(),
                        setting("momentum_rate"),
                        setting("variance_rate")};
  std::vector<Buffer<float>> rows;
  for (Index i = 0; i < 4; ++i) rows.push_back(padded(start.data(i, 0), size));
  const AdamState state{rows[0].data(), rows[1].data(), rows[2].data(), rows[3].data(), size};
  with_workspace<float>(kernels.network_workspace(network.shape), [&](float* workspace) {
    kernels.network_train(network.shape, state, network.inputs, run, workspace);
  });
  py::array_t<float> out({Index{4}, size});
  for (Index i = 0; i < 4; ++i) std::copy_n(rows[i].data(), size, out.mutable_data(i, 0));
  return out;
}

}  // namespace

void bind_windows(py::module_& module) {
  py::class_<WindowKernels> kernels(module, "WindowKernels");
  bind_window_arrays(kernels);
  kernels.def(py::init([](const std::string& isa) { return table_for(isa).windows; }))
      .def("statistics", statistics)
      .def("scaled_statistics", scaled_statistics)
      .def("theta", theta)
      .def("profiles", profiles)
      .def("network_quantiles", network_quantiles)
      .def("train_network", train_network);
}

}  // namespace fastcast
