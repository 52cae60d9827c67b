#include <memory>

#include "bindings/arrays.hpp"
#include "runtime/dispatch.hpp"
#include "runtime/transformer_program.hpp"

namespace fastcast {
namespace {

TransformerShape architecture(py::handle from, bool folded) {
  const auto size = [&](const char* name) { return from.attr(name).cast<Index>(); };
  const auto flag = [&](const char* name) { return from.attr(name).cast<bool>(); };
  return {size("lookback"),
          size("horizon"),
          size("n_channels"),
          size("n_targets"),
          size("n_known"),
          size("d_model"),
          size("n_heads"),
          size("encoder_layers"),
          size("decoder_layers"),
          size("d_feedforward"),
          size("patch"),
          size("past_tokens"),
          size("future_tokens"),
          flag("norm_first"),
          flag("flat_head"),
          flag("relative"),
          folded};
}

// TransformerPlan has checked every layer against the architecture.
std::unique_ptr<TransformerProgram> create(
    const std::string& isa, py::handle from, const Contiguous<double>& mean,
    const Contiguous<double>& scale, const Contiguous<float>& positions,
    const std::vector<std::pair<Contiguous<float>, Contiguous<float>>>& layers, bool folded) {
  const TransformerShape shape = architecture(from, folded);
  require(mean.size() == shape.channels && scale.size() == shape.channels &&
              positions.size() == (shape.past_tokens + shape.future_tokens) * shape.width,
          "the arrays do not fit the architecture");
  const auto epsilon = from.attr("norm_epsilon").cast<float>();
  auto program = std::make_unique<TransformerProgram>(table_for(isa), shape, mean.data(),
                                                      scale.data(), positions.data(), epsilon);
  for (const auto& [weights, bias] : layers) {
    require(weights.shape(weights.ndim() - 1) == bias.size(), "a bias does not fit its layer");
    if (weights.ndim() == 1) {
      program->add_norm(weights.data(), bias.data(), bias.size());
    } else {
      program->add_dense(weights.data(), bias.data(), weights.shape(0), bias.size());
    }
  }
  return program;
}

bool run(TransformerProgram& program, const Contiguous<double>& past,
         const Contiguous<double>& future, py::array_t<double, py::array::c_style> out,
         Index threads) {
  const TransformerShape& s = program.shape();
  const Index count = past.shape(0);
  require(count > 0 && past.size() == count * s.lookback * s.channels &&
              future.size() == count * s.horizon * s.known &&
              out.size() == count * s.horizon * s.targets,
          "the windows have the wrong shape");
  const TransformerBatch windows{past.data(), future.data(), out.mutable_data(), count};
  const py::gil_scoped_release release;
  return program.run(windows, threads);
}

}  // namespace

void bind_transformer(py::module_& module) {
  py::class_<TransformerProgram>(module, "TransformerProgram")
      .def(py::init(&create))
      .def("run", run, py::arg(), py::arg(), py::arg().noconvert(), py::arg());
}

}  // namespace fastcast
