// Checked views of NumPy arrays. Python gives users their error messages; these checks keep a
// mistake there from becoming a wild read or write.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <string>
#include <type_traits>

#include "kernels/views.hpp"

namespace fastcast {

namespace py = pybind11;

// For set-up: anything array-like, converted to C order.
template <class T>
using Contiguous = py::array_t<T, py::array::c_style | py::array::forcecast>;

inline void require(bool holds, const char* what) {
  if (!holds) throw py::value_error(what);
}

// Whether the elements can be used where they lie, as T.
template <class T>
bool holds_aligned(py::handle value) {
  return py::isinstance<py::array_t<T, 0>>(value) &&
         (py::detail::array_proxy(value.ptr())->flags & py::detail::npy_api::NPY_ARRAY_ALIGNED_);
}

// The array, if it is aligned, of T and of so many dimensions; else null. A subclass, such as a
// masked array, may mean something else by its elements.
template <class T>
const py::detail::PyArray_Proxy* plain_array(py::handle value, int dimensions) {
  const bool plain = Py_TYPE(value.ptr()) == py::detail::npy_api::get().PyArray_Type_;
  if (!plain || !holds_aligned<T>(value)) return nullptr;
  const auto* array = py::detail::array_proxy(value.ptr());
  return array->nd == dimensions ? array : nullptr;
}

// pybind11's array constructors build their shape on the heap, which doubles the cost of a step.
template <class T>
py::object new_array(std::initializer_list<Py_intptr_t> shape) {
  const auto& api = py::detail::npy_api::get();
  PyObject* array = api.PyArray_NewFromDescr_(api.PyArray_Type_, py::dtype::of<T>().release().ptr(),
                                              static_cast<int>(shape.size()), shape.begin(),
                                              nullptr, nullptr, 0, nullptr);
  if (!array) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(array);
}

// T is const for an input. An axis of length 1 gets the step that keeps kernels on their fast path.
template <class T>
Matrix<T> matrix_view(py::handle value, Index columns) {
  using Element = std::remove_const_t<T>;
  require(holds_aligned<Element>(value), "expected an aligned array of the kernel's dtype");
  const auto array = py::reinterpret_borrow<py::array>(value);
  require(array.ndim() == 2 && array.shape(1) == columns, "the array has the wrong shape");
  require(std::is_const_v<T> || array.writeable(), "the output is read-only");
  const Index size = sizeof(T), rows = array.shape(0);
  return {static_cast<T*>(const_cast<void*>(array.data())), rows, columns, array.strides(0) / size,
          columns > 1 && rows > 0 ? array.strides(1) / size : 1};
}

// Releases the GIL, unless the work is so short that getting it back would cost more.
class ReleaseGilFor {
 public:
  explicit ReleaseGilFor(double cycles) {
    if (cycles > 2e4) released_.emplace();
  }

 private:
  std::optional<py::gil_scoped_release> released_;
};

void bind_rows(py::module_& module);
void bind_gram(py::module_& module);
void bind_dynamics(py::module_& module);
void bind_network(py::module_& module);

}  // namespace fastcast
