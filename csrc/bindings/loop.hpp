// Reading the arguments of the objects that run inside a control loop.
#pragma once

#include "bindings/arrays.hpp"
#include "runtime/buffer.hpp"

namespace fastcast {

inline Buffer<double> copy_of(py::handle values, Index size) {
  const auto array = values.cast<Contiguous<double>>();
  require(array.size() == size, "an array does not fit the model");
  return {array.data(), array.data() + size};
}

// Returns the data of a 1-D float64 array of length n, or null for anything else.
inline char* row_data(py::handle value, Index n, Index& stride) {
  const auto* array = plain_array<double>(value, 1);
  if (!array || array->dimensions[0] != n) return nullptr;
  stride = array->strides[0];
  return array->data;
}

inline char* writable_row(py::handle value, Index n, Index& stride) {
  char* data = row_data(value, n, stride);
  return data && py::reinterpret_borrow<py::array>(value).writeable() ? data : nullptr;
}

// Reads n numbers without allocating: from None, a float, a list of floats or an array.
inline bool read_row(py::handle value, Index n, double* to) {
  PyObject* object = value.ptr();
  Index stride;
  if (value.is_none()) return n == 0;
  if (PyFloat_Check(object) && n == 1) {
    *to = PyFloat_AS_DOUBLE(object);
  } else if (const char* data = row_data(value, n, stride)) {
    for (Index i = 0; i < n; ++i) to[i] = *reinterpret_cast<const double*>(data + i * stride);
  } else if ((PyList_Check(object) || PyTuple_Check(object)) &&
             PySequence_Fast_GET_SIZE(object) == n) {
    for (Index i = 0; i < n; ++i) {
      PyObject* item = PySequence_Fast_GET_ITEM(object, i);
      if (!PyFloat_Check(item)) return false;
      to[i] = PyFloat_AS_DOUBLE(item);
    }
  } else {
    return false;
  }
  return true;
}

}  // namespace fastcast
