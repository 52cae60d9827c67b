// The forecasting kernels that read plain arrays, and no panel.
#include "bindings/window_arrays.hpp"

#include <algorithm>
#include <tuple>
#include <vector>

namespace fastcast {
namespace {

// What all quantiles of so many samples read stays in the first-level cache.
constexpr Index kBlendSamples = 512;

py::array_t<double> logarithms(const WindowKernels& kernels, const Contiguous<double>& values) {
  py::array_t<double> out(std::vector<Index>(values.shape(), values.shape() + values.ndim()));
  double* const to = out.mutable_data();
  {
    const ReleaseGilFor release(5.0 * values.size());
    kernels.logarithms(values.data(), values.size(), to);
  }
  return out;
}

py::array_t<double> standardise(const WindowKernels& kernels, py::handle from,
                                const py::array& past, const py::array& response) {
  require(past.ndim() == 2 && response.ndim() == 2, "the windows have the wrong shape");
  const Matrix<double> y = matrix_view<double>(past, past.shape(1));
  const Matrix<double> r = matrix_view<double>(response, response.shape(1));
  const auto number = [&](const char* name) { return from.attr(name).cast<double>(); };
  const OwnScaling plan{from.attr("level_rows").cast<Index>(),
                        from.attr("change_lag").cast<Index>(),
                        number("of_spread"),
                        number("of_level"),
                        number("least"),
                        number("gain_prior")};
  require(0 < plan.level_rows && plan.level_rows <= y.columns && plan.change_lag > 0 &&
              y.column_step == 1 && r.column_step == 1 && r.rows == y.rows &&
              (!r.columns || r.columns > y.columns),
          "the scaling does not fit the windows");
  py::array_t<double> out({y.rows, 2 + std::max<Index>(1, r.columns - y.columns)});
  const Matrix<double> to = matrix_view<double>(out, out.shape(1));
  {
    const ReleaseGilFor release(2.0 * past.size());
    kernels.standardise(plan, y, r, to);
  }
  return out;
}

void mix_quantiles(const WindowKernels& kernels, const Contiguous<float>& quantiles,
                   py::handle from, py::array out) {
  const Contiguous<float> weights(from.attr("weights"));
  const Contiguous<double> scale(from.attr("scale")), reference(from.attr("reference"));
  require(out.ndim() == 3 && out.shape(0) > 0 && Contiguous<double>::check_(out[py::int_(0)]),
          "each output must be contiguous");
  const Matrix<double> to = matrix_view<double>(
      out.reshape({out.shape(0), out.shape(1) * out.shape(2)}), reference.size());
  require(reference.ndim() == 2 && scale.size() == reference.shape(0) &&
              quantiles.size() == reference.size() * kNetworkOutputs &&
              weights.size() == to.rows * kNetworkOutputs,
          "the mix does not fit the quantiles");
  const QuantileMix mix{weights.data(), to.rows, from.attr("gain").cast<float>(), scale.data(),
                        reference.data()};
  const py::gil_scoped_release release;
  kernels.mix_quantiles(mix, quantiles.data(), reference.shape(0), reference.shape(1), to.data,
                        to.row_step);
}

void blend(const WindowKernels& kernels, py::handle from, py::array out) {
  using Values = Contiguous<double>;
  constexpr Index size = sizeof(double);
  require(holds_aligned<double>(out) && out.ndim() == 4 && out.size() > 0 &&
              Values::check_(out[py::make_tuple(0, 0)]),
          "each quantile of each target must be contiguous");
  const Index quantiles = out.shape(0), targets = out.shape(1);
  const Index samples = out.shape(2) * out.shape(3), total = targets * samples;
  std::vector<Values> held;
  const auto data = [&](py::handle values, Index count) -> const double* {
    if (values.is_none()) return nullptr;
    require(held.emplace_back(py::reinterpret_borrow<py::object>(values)).size() == count,
            "the blend does not fit its output");
    return held.back().data();
  };
  const auto field = [&](const char* name, Index count) { return data(from.attr(name), count); };
  std::vector<SpreadPart> whole;
  for (const auto& [weight, own, center] :
       from.attr("parts").cast<std::vector<std::tuple<double, py::array, py::array>>>()) {
    whole.push_back({weight, data(own, quantiles * total), data(center, total)});
  }
  const double *bands = field("bands", quantiles * total), *apart = field("apart", total);
  const double *gains = field("apart_gains", quantiles), *widening = field("widening", total);
  const double *mean = field("mean", total), *floor = field("floor", total);
  require(gains && widening && mean && floor, "the blend is incomplete");
  const double band_weight = from.attr("band_weight").cast<double>();
  double* const to = static_cast<double*>(out.mutable_data());
  const Index quantile_step = out.strides(0) / size, target_step = out.strides(1) / size;
  const py::gil_scoped_release release;
  std::vector<SpreadPart> parts(whole.size());
  for (Index target = 0; target < targets; ++target) {
    for (Index first = 0; first < samples; first += kBlendSamples) {
      for (Index q = 0; q < quantiles; ++q) {
        const Index at = target * samples + first, own = q * total + at;
        std::transform(whole.begin(), whole.end(), parts.begin(), [=](const SpreadPart& part) {
          return SpreadPart{part.weight, part.quantile + own, part.center + at};
        });
        kernels.blend({parts.data(), static_cast<Index>(parts.size()), band_weight, gains[q],
                       bands ? bands + own : nullptr, apart ? apart + at : nullptr, widening + at,
                       mean + at, floor + at},
                      std::min(kBlendSamples, samples - first),
                      to + q * quantile_step + target * target_step + first);
      }
    }
  }
}

}  // namespace

void bind_window_arrays(py::class_<WindowKernels>& kernels) {
  kernels.def("logarithms", logarithms)
      .def("standardise", standardise)
      .def("mix_quantiles", mix_quantiles)
      .def("blend", blend);
}

}  // namespace fastcast
