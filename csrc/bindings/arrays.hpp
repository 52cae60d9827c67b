// Checked views of NumPy arrays. Python validates the user's input, and these checks keep a bug
// there from causing an out-of-bounds access.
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

// Converts any array-like to C order. It may copy, so the per-step paths avoid it.
template <class T>
using Contiguous = py::array_t<T, py::array::c_style | py::array::forcecast>;

inline void require(bool holds, const char* what) {
  if (!holds) throw py::value_error(what);
}

// Returns whether the value is an aligned array of T, which can be used without a copy.
template <class T>
bool holds_aligned(py::handle value) {
  return py::isinstance<py::array_t<T, 0>>(value) &&
         (py::detail::array_proxy(value.ptr())->flags & py::detail::npy_api::NPY_ARRAY_ALIGNED_);
}

// Returns the array if it is an aligned ndarray of T with this many dimensions, or else null.
// Subclasses are refused, because the raw elements of a masked array are not its values.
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

// T is const for an input. A single column gets a step of 1, which keeps kernels on their fast
// path.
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
void bind_windows(py::module_& module);
void bind_gram(py::module_& module);
void bind_transition(py::module_& module);
void bind_stepper(py::module_& module);
void bind_control(py::module_& module);
void bind_transformer(py::module_& module);

}  // namespace fastcast
