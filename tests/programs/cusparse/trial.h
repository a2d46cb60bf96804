// Random arrays and descriptors for one seeded use of cuSPARSE, and a digest of what it leaves in them.
//
// Every array has exactly the size that NVIDIA's documentation asks for, and what a routine must not touch is NaN.
#pragma once

#include <cuda_runtime_api.h>
#include <cusparse.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdio>
#include <cstring>
#include <functional>
#include <random>
#include <vector>

using Number = std::complex<double>;
using Numbers = std::vector<Number>;

constexpr cusparseOperation_t kPlain = CUSPARSE_OPERATION_NON_TRANSPOSE, kTransposed = CUSPARSE_OPERATION_TRANSPOSE;
constexpr cusparseFormat_t kCsr = CUSPARSE_FORMAT_CSR, kCsc = CUSPARSE_FORMAT_CSC, kCoo = CUSPARSE_FORMAT_COO,
                           kBsr = CUSPARSE_FORMAT_BSR, kSell = CUSPARSE_FORMAT_SLICED_ELLPACK,
                           kEll = CUSPARSE_FORMAT_BLOCKED_ELL;

inline cusparseHandle_t handle;

inline bool is_complex(cudaDataType type) {
  return type == CUDA_C_32F || type == CUDA_C_64F || type == CUDA_C_16F || type == CUDA_C_16BF;
}

inline size_t size_of(cudaDataType type) {
  switch (type) {
    case CUDA_R_8I: return 1;
    case CUDA_R_16F: case CUDA_R_16BF: return 2;
    case CUDA_R_64F: case CUDA_C_32F: case CUDA_R_64I: return 8;
    case CUDA_C_64F: return 16;
    default: return 4;
  }
}

// Calls `visit` with a value of the type of an element's parts.
template <class Visit>
void with_part(cudaDataType type, Visit visit) {
  switch (type) {
    case CUDA_R_8I: return visit(int8_t{});
    case CUDA_R_32I: return visit(int32_t{});
    case CUDA_R_64I: return visit(int64_t{});
    case CUDA_R_16F: case CUDA_C_16F: return visit(__half{});
    case CUDA_R_64F: case CUDA_C_64F: return visit(double{});
    case CUDA_R_16BF: case CUDA_C_16BF: return visit(int16_t{});  // only zeros are used
    default: return visit(float{});
  }
}

inline std::vector<char> encode(cudaDataType type, const Numbers& numbers) {
  std::vector<char> bytes(numbers.size() * size_of(type));
  with_part(type, [&](auto part) {
    auto* next = reinterpret_cast<decltype(part)*>(bytes.data());
    for (const Number number : numbers) {
      *next++ = number.real();
      if (is_complex(type)) *next++ = number.imag();
    }
  });
  return bytes;
}

struct Array {
  void* data = nullptr;
  cudaDataType type{};
  size_t count = 0;

  template <class T>
  operator T*() const { return static_cast<T*>(data); }
};

struct Dense {
  Array values;
  cusparseDnVecDescr_t vector = nullptr;
  cusparseDnMatDescr_t matrix = nullptr;
};

struct Sparse {
  int rows = 0, columns = 0, nnz = 0;
  Array major, minor, values;
  cusparseSpMatDescr_t matrix = nullptr;
  cusparseSpVecDescr_t vector = nullptr;
};

struct Failure {
  int status;
};

inline void must(int status) {
  if (status != 0) throw Failure{status};
}

class Trial {
 public:
  // The array with the number `shortened` lacks its last element.
  explicit Trial(unsigned seed, int shortened = -1) : random_(seed), shortened_(shortened) {
    type = std::vector{CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F}[seed % 4];
    base = cusparseIndexBase_t(pick(0, 1));
    wide = pick(0, 2) == 0;
    scalars_on_device = pick(0, 3) == 0;
  }
  ~Trial() {
    cudaDeviceSynchronize();
    for (const auto& undo : at_end) undo();
    for (void* block : blocks_) cudaFree(block);
    cusparseSetPointerMode(handle, CUSPARSE_POINTER_MODE_HOST);
  }

  cudaDataType type;
  cusparseIndexBase_t base;
  bool wide, scalars_on_device;
  double digest = 0;
  std::vector<std::function<void()>> at_end;

  int pick(int low, int high) { return low + random_() % (high - low + 1); }
  template <class T>
  T one_of(std::initializer_list<T> choices) { return choices.begin()[pick(0, choices.size() - 1)]; }
  cusparseOperation_t operation() { return cusparseOperation_t(pick(0, is_complex(type) ? 2 : 1)); }
  cusparseOrder_t order() { return cusparseOrder_t(pick(1, 2)); }
  cusparseIndexType_t index_type() const { return wide ? CUSPARSE_INDEX_64I : CUSPARSE_INDEX_32I; }
  int array_count() const { return blocks_.size(); }

  Number number() { return {pick(1, 8) * 0.25, pick(-4, 4) * 0.25}; }
  Numbers numbers(size_t count) {
    Numbers result(count);
    for (Number& each : result) each = number();
    return result;
  }

  Array array(cudaDataType of, const Numbers& content) {
    const std::vector<char> bytes = encode(of, content);
    const size_t size = bytes.size() - (array_count() == shortened_ && content.size() > 1 ? size_of(of) : 0);
    void* data = nullptr;
    cudaMalloc(&data, size);
    if (size != bytes.size()) short_array = data;
    if (size) cudaMemcpy(data, bytes.data(), size, cudaMemcpyHostToDevice);
    blocks_.push_back(data);
    return {data, of, content.size()};
  }
  Array indices(const Numbers& content) { return array(wide ? CUDA_R_64I : CUDA_R_32I, content); }
  Array unset_indices(size_t count) { return indices(Numbers(count, -7)); }
  Array unset_values(size_t count) { return array(type, Numbers(count, {NAN, NAN})); }
  void* buffer(size_t size) { return array(CUDA_R_8I, Numbers(size)); }

  // A scalar where the handle's pointer mode wants it.
  void* scalar(Number value) {
    cusparseSetPointerMode(handle, cusparsePointerMode_t(scalars_on_device));
    if (scalars_on_device) return array(type, {value});
    return host_scalars_.emplace_back(encode(type, {value})).data();
  }

  void add(double value) { digest += (std::isfinite(value) ? value : 77) * (1 + terms_++ % 7); }
  void add(const Array& array) {
    if (shortened_ >= 0 || array.count == 0) return;
    std::vector<char> bytes(array.count * size_of(array.type));
    must(cudaMemcpy(bytes.data(), array.data, bytes.size(), cudaMemcpyDefault));
    with_part(array.type, [&](auto part) {
      for (size_t i = 0; i < bytes.size() / sizeof part; ++i)
        add(static_cast<double>(reinterpret_cast<decltype(part)*>(bytes.data())[i]));
    });
  }
  void add(const Sparse& sparse) {
    for (const Array& each : {sparse.major, sparse.minor, sparse.values}) add(each);
  }

  Dense vector(int size, bool unset = false) {
    Dense made{unset ? unset_values(size) : array(type, numbers(size))};
    must(cusparseCreateDnVec(&made.vector, size, made.values, type));
    at_end.push_back([made] { cusparseDestroyDnVec(made.vector); });
    return made;
  }

  // `zeros` of every four elements are zero; with 5 they are all NaN.
  Dense matrix(int rows, int columns, cusparseOrder_t order, int batch = 1, int zeros = 0, int padding = -1) {
    const int inner = order == CUSPARSE_ORDER_COL ? rows : columns, outer = rows + columns - inner;
    const int ld = inner + (padding < 0 ? pick(0, 2) : padding), stride = ld * outer + pick(0, 1) * 4;
    Numbers content((batch - 1) * stride + (outer - 1) * ld + inner, {NAN, NAN});
    for (int member = 0; member < batch && zeros < 5; ++member)
      for (int i = 0; i < inner * outer; ++i)
        content[member * stride + i / inner * ld + i % inner] = i > 1 && pick(0, 3) < zeros ? 0 : number();
    Dense made{array(type, content)};
    must(cusparseCreateDnMat(&made.matrix, rows, columns, ld, made.values, type, order));
    at_end.push_back([made] { cusparseDestroyDnMat(made.matrix); });
    if (batch > 1) must(cusparseDnMatSetStridedBatch(made.matrix, batch, stride));
    return made;
  }

  Sparse sparse_vector(int size) {
    Numbers places;
    for (int i = 0; i < size; ++i)
      if (i < 2 || pick(0, 1)) places.push_back(i + base);
    Sparse made{size, 1, int(places.size()), {}, indices(places), array(type, numbers(places.size()))};
    must(cusparseCreateSpVec(&made.vector, size, made.nnz, made.minor, made.values, index_type(), base, type));
    at_end.push_back([made] { cusparseDestroySpVec(made.vector); });
    return made;
  }

  // The sorted entries of each row. The diagonal is always there, and a square pattern is symmetric.
  std::vector<std::vector<int>> pattern(int rows, int columns) {
    std::vector<std::vector<int>> lines(rows);
    for (int i = 0; i < rows; ++i)
      for (int j = 0; j < columns; ++j)
        if (rows == columns && j < i ? std::count(lines[j].begin(), lines[j].end(), i) : i == j || pick(0, 2) == 0)
          lines[i].push_back(j);
    return lines;
  }

  // Its diagonal is real and dominant. The blocked formats have blocks of 2 by 2, and even sides.
  Sparse sparse(cusparseFormat_t format, int rows, int columns, int batch = 1) {
    const int block = format == kBsr || format == kEll ? 2 : 1;
    auto lines = format == kCsc ? pattern(columns, rows) : pattern(rows / block, columns / block);
    Numbers major{double(base)}, minor, values;
    const auto put = [&](int line, size_t place) {
      const bool is_padding = line >= int(lines.size()) || place >= lines[line].size();
      minor.push_back(is_padding ? -1 : lines[line][place] + base);
      for (int i = 0; i < block * block; ++i)
        values.push_back(is_padding ? 0 : lines[line][place] == line && i % 3 == 0 ? Number(16) : number());
    };
    size_t nnz = 0, widest = 0;
    for (const auto& line : lines) nnz += line.size(), widest = std::max(widest, line.size());
    if (format == kCoo || format == kEll) major.clear();
    for (int line = 0; line < int(lines.size()); line += format == kSell ? 2 : 1) {
      const size_t next = format == kSell && line + 1 < rows ? lines[line + 1].size() : 0;
      for (size_t place = 0; place < (format == kEll ? widest : std::max(next, lines[line].size())); ++place) {
        put(line, place);
        if (format == kSell) put(line + 1, place);
        if (format == kCoo) major.push_back(line + base);
      }
      if (format != kCoo && format != kEll) major.push_back(minor.size() + base);
    }
    // Blocked-ELL keeps its values by rows of elements, and not block by block.
    const Numbers by_blocks = values;
    for (size_t i = 0; format == kEll && i < values.size(); ++i)
      values[(i / 4 / widest * 2 + i % 4 / 2) * widest * 2 + i / 4 % widest * 2 + i % 2] = by_blocks[i];
    const size_t major_count = major.size(), minor_count = minor.size(), value_count = values.size();
    for (int member = 1; member < batch; ++member) {
      for (size_t i = 0; i < major_count; ++i) major.push_back(major[i]);
      for (size_t i = 0; i < minor_count; ++i) minor.push_back(minor[i]);
      for (size_t i = 0; i < value_count; ++i) values.push_back(number());
    }
    Sparse made{rows, columns, int(nnz), indices(major), indices(minor), array(type, values)};
    describe(made, format, format == kEll ? widest * 2 : value_count);
    if (batch > 1 && format == kCoo) must(cusparseCooSetStridedBatch(made.matrix, batch, nnz));
    if (batch > 1 && format == kCsr) must(cusparseCsrSetStridedBatch(made.matrix, batch, major_count, nnz));
    if (batch > 1 && format == kBsr)
      must(cusparseBsrSetStridedBatch(made.matrix, batch, major_count, nnz, value_count));
    return made;
  }

  // A result whose entries are not known yet.
  Sparse empty(cusparseFormat_t format, int rows, int columns) {
    Sparse made{rows, columns, 0, format == kCoo ? Array{} : unset_indices((format == kCsr ? rows : columns) + 1)};
    describe(made, format, 0);
    return made;
  }

  void give_room(Sparse& sparse, cusparseFormat_t format) {
    int64_t rows, columns, nnz;
    must(cusparseSpMatGetSize(sparse.matrix, &rows, &columns, &nnz));
    if (format == kCoo) sparse.major = unset_indices(nnz);
    sparse.minor = unset_indices(nnz);
    sparse.values = array(type, Numbers(nnz));
    const auto set = format == kCsr ? cusparseCsrSetPointers : format == kCsc ? cusparseCscSetPointers : cusparseCooSetPointers;
    must(set(sparse.matrix, sparse.major, sparse.minor, sparse.values));
  }

  cusparseMatDescr_t legacy_descriptor() {
    cusparseMatDescr_t made;
    must(cusparseCreateMatDescr(&made));
    must(cusparseSetMatIndexBase(made, base));
    at_end.push_back([made] { cusparseDestroyMatDescr(made); });
    return made;
  }

  // Says that no routine is to touch the array, so that it may as well be short.
  void spare(const Array& array) {
    if (short_array == array.data) short_array = nullptr;
  }

  void* short_array = nullptr;

 private:
  void describe(Sparse& a, cusparseFormat_t format, size_t width) {
    const cusparseIndexType_t i = index_type();
    if (format == kCsr || format == kCsc)
      must((format == kCsr ? cusparseCreateCsr : cusparseCreateCsc)(&a.matrix, a.rows, a.columns, a.nnz, a.major, a.minor,
                                                                    a.values, i, i, base, type));
    if (format == kCoo)
      must(cusparseCreateCoo(&a.matrix, a.rows, a.columns, a.nnz, a.major, a.minor, a.values, i, base, type));
    if (format == kBsr)
      must(cusparseCreateBsr(&a.matrix, a.rows / 2, a.columns / 2, a.nnz, 2, 2, a.major, a.minor, a.values, i, i, base,
                             type, order()));
    if (format == kSell)
      must(cusparseCreateSlicedEll(&a.matrix, a.rows, a.columns, a.nnz, width, 2, a.major, a.minor, a.values, i, i, base,
                                   type));
    if (format == kEll)
      must(cusparseCreateBlockedEll(&a.matrix, a.rows, a.columns, 2, width, a.minor, a.values, i, base, type));
    at_end.push_back([matrix = a.matrix] { cusparseDestroySpMat(matrix); });
  }

  std::mt19937 random_;
  int shortened_, terms_ = 0;
  std::vector<void*> blocks_;
  std::vector<std::vector<char>> host_scalars_;
};
