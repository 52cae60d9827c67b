#include "bindings/arrays.hpp"
#include "runtime/dispatch.hpp"
#include "runtime/gram_sum.hpp"
#include "runtime/monomial_sum.hpp"

namespace fastcast {
namespace {

using RootWeight = std::optional<Contiguous<double>>;

template <class Sum>
void add_block(Sum& sum, const Matrix<const double>& left, const Matrix<const double>& right,
               const double* shift, const RootWeight& root_weight, Index threads) {
  require(right.rows == left.rows && (!root_weight || root_weight->size() == left.rows),
          "the block has the wrong layout");
  const GramBlock block{left, right, shift, root_weight ? root_weight->data() : nullptr};
  const py::gil_scoped_release release;
  sum.add(block, threads);
}

void add(GramSum& sum, const py::array& left, const py::array& right,
         const Contiguous<double>& shift, const RootWeight& root_weight, Index threads) {
  require(left.ndim() == 2 && shift.size() == sum.columns() - 1, "the block has the wrong shape");
  add_block(sum, matrix_view<const double>(left, left.shape(1)),
            matrix_view<const double>(right, shift.size() - left.shape(1)), shift.data(),
            root_weight, threads);
}

MonomialSum monomial_sum(const std::string& isa, const Contiguous<double>& scaling, Index degree,
                         Index targets) {
  require(scaling.ndim() == 2 && scaling.shape(0) == 3, "scaling must be (3, inputs)");
  require(scaling.shape(1) > 0 && degree > 0 && targets >= 0, "the polynomial is empty");
  return {table_for(isa), scaling.data(), scaling.shape(1), degree, targets};
}

void add_monomials(MonomialSum& sum, const py::array& left, const py::array& right,
                   const Contiguous<double>& shift, const RootWeight& root_weight, Index threads) {
  require(shift.size() == sum.targets(), "the shift must be the targets'");
  add_block(sum, matrix_view<const double>(left, sum.inputs()),
            matrix_view<const double>(right, sum.targets()), shift.data(), root_weight, threads);
}

template <class Sum>
py::array_t<double> total(Sum& sum) {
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
      .def("total", total<GramSum>);
  py::class_<MonomialSum>(module, "MonomialSum")
      .def(py::init(&monomial_sum))
      .def("add", add_monomials)
      .def("total", total<MonomialSum>);
}

}  // namespace fastcast
