#include "bindings/arrays.hpp"
#include "runtime/dispatch.hpp"
#include "runtime/gram_sum.hpp"

namespace fastcast {
namespace {

void add(GramSum& sum, const py::array& left, const py::array& right,
         const Contiguous<double>& shift, const std::optional<Contiguous<double>>& root_weight,
         Index threads) {
  require(left.ndim() == 2 && shift.size() == sum.columns() - 1, "the block has the wrong shape");
  const GramBlock block{matrix_view<const double>(left, left.shape(1)),
                        matrix_view<const double>(right, shift.size() - left.shape(1)),
                        shift.data(), root_weight ? root_weight->data() : nullptr};
  require(block.right.rows == block.left.rows &&
              (!root_weight || root_weight->size() == block.left.rows),
          "the block has the wrong layout");
  const py::gil_scoped_release release;
  sum.add(block, threads);
}

py::array_t<double> total(GramSum& sum) {
  py::array_t<double> out({sum.columns(), sum.columns()});
  sum.copy_to(out.mutable_data());
  return out;
}

}  // namespace

void bind_gram(py::module_& module) {
  py::class_<GramSum>(module, "GramSum")
      .def(py::init(
          [](const std::string& isa, Index columns) { return GramSum(table_for(isa), columns); }))
      .def("add", add)
      .def("total", total);
}

}  // namespace fastcast
