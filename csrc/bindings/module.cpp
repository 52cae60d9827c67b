#include "bindings/arrays.hpp"
#include "runtime/dispatch.hpp"

PYBIND11_MODULE(_core, module) {
  using namespace fastcast;
  module.doc() = "The native kernels of fastcast. Private: use fastcast.backends.";
  module.def("instruction_sets", instruction_sets);
  py::enum_<Activation>(module, "Activation")
      .value("identity", Activation::identity)
      .value("relu", Activation::relu)
      .value("tanh", Activation::tanh)
      .value("sigmoid", Activation::sigmoid)
      .value("sin", Activation::sin)
      .value("cube", Activation::cube);
  bind_rows(module);
  bind_windows(module);
  bind_gram(module);
  bind_transition(module);
  bind_stepper(module);
  bind_control(module);
  bind_transformer(module);
}
