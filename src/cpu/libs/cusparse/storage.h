// Reads and writes the program's arrays, whatever their type and format.
//
// All routines but the common products work on copies, in double or complex double and in zero-based CSR. An entry
// whose index is out of range is left out of those, so that indices which the checker has not read do no harm.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "cpu/libs/cusparse/eigen.h"
#include "sparse/request.h"

namespace cuvet::cpu::sparse_math {

inline double conjugate_of(double value) { return value; }
inline Complex conjugate_of(Complex value) { return std::conj(value); }

// One member of a batch.
class Elements {
 public:
  explicit Elements(const sparse::Array& array, int64_t member = 0);

  int64_t index(int64_t i) const {
    return type_ == CUDA_R_64I ? reinterpret_cast<const int64_t*>(data_)[i]
                               : reinterpret_cast<const int32_t*>(data_)[i];
  }
  void set_index(int64_t i, int64_t value) const {
    if (type_ == CUDA_R_64I)
      reinterpret_cast<int64_t*>(data_)[i] = value;
    else
      reinterpret_cast<int32_t*>(data_)[i] = static_cast<int32_t>(value);
  }

  // T is double or Complex.
  template <class T>
  T get(int64_t i) const {
    if constexpr (std::is_same_v<T, double>)
      return part(i);
    else
      return parts_ == 2 ? T(part(2 * i), part(2 * i + 1)) : T(part(i));
  }
  void set(int64_t i, Complex value) const;
  // Moves the bits.
  void copy(int64_t i, const Elements& from, int64_t j) const;

  template <class T>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  double part(int64_t i) const;
  void set_part(int64_t i, double value) const;

  cudaDataType type_, part_type_;
  int parts_;
  size_t size_bytes_;
  char* data_;
};

// The member of an operand that goes with that member of the result.
inline int64_t member_of(const sparse::Matrix& matrix, int64_t member) { return matrix.batch > 1 ? member : 0; }

// A dense matrix under an operation.
class DenseElements {
 public:
  DenseElements(const sparse::Matrix& matrix, cusparseOperation_t op = CUSPARSE_OPERATION_NON_TRANSPOSE,
                int64_t member = 0);

  int64_t place(int64_t row, int64_t column) const { return is_row_major ? row * ld + column : column * ld + row; }
  template <class T>
  T get(int64_t row, int64_t column) const {
    const T value = elements.get<T>(place(row, column));
    return is_conjugated ? conjugate_of(value) : value;
  }
  void set(int64_t row, int64_t column, Complex value) const { elements.set(place(row, column), value); }

  Elements elements;
  int64_t rows, columns, ld;
  bool is_row_major, is_conjugated;
};

struct Entry {
  int row, column;
  int64_t place;  // among the values; negative for one that is not stored
};

// In the order in which they are stored.
std::vector<Entry> entries_of(const sparse::Matrix& matrix, int64_t member = 0);

struct PlacedPattern : Pattern {
  std::vector<int64_t> places;
};

// Entries with the same row and column keep their order.
PlacedPattern sort_into_rows(const std::vector<Entry>& entries, int64_t rows, int64_t columns, bool transposes = false);
PlacedPattern pattern_of(const sparse::Matrix& matrix, cusparseOperation_t op = CUSPARSE_OPERATION_NON_TRANSPOSE,
                         int64_t member = 0);

// An entry that is not stored gets `otherwise`.
template <class T>
Csr<T> with_values(const PlacedPattern& pattern, const Elements& values, bool conjugates = false, T otherwise = {}) {
  Csr<T> matrix{pattern, std::vector<T>(pattern.places.size(), otherwise)};
  for (size_t i = 0; i < pattern.places.size(); ++i) {
    if (pattern.places[i] >= 0) matrix.values[i] = values.get<T>(pattern.places[i]);
    if (conjugates) matrix.values[i] = conjugate_of(matrix.values[i]);
  }
  return matrix;
}

void store_offsets(const std::vector<int>& offsets, const sparse::Matrix& to);
// At most `count` of them.
void store_indices(const std::vector<int>& indices, const sparse::Matrix& to, int64_t count);

}  // namespace cuvet::cpu::sparse_math
