// The thunking form of the binding: its routines take host arrays, and copy them to the device and back.
//
// An array travels without the gaps between its columns or elements, so nothing that lies there is read or written.
// Bands and packed triangles travel from their first element to their last.
#include <cstdlib>

#include "blas/arguments.h"
#include "fortran/binding.h"

namespace cuvet::fortran {
namespace {

using blas::Array;

// The part of a host array that travels, and its copy on the device, in elements.
class DeviceArray {
 public:
  DeviceArray() = default;
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() {
    if (device_) cublasFree(device_);
  }

  cublasStatus_t upload(const Array& array, bool is_band);
  cublasStatus_t download() const { return move(false); }

  void* pointer() const { return device_; }
  blas::Word ld() const { return ld_; }

 private:
  cublasStatus_t move(bool up) const;

  char* host_ = nullptr;
  void* device_ = nullptr;
  int element_bytes_ = 0, first_ = 0, rows_ = 1, columns_ = 1, host_pitch_ = 1;
  blas::Word ld_ = 1;  // to pass to the routine
};

cublasStatus_t DeviceArray::upload(const Array& array, bool is_band) {
  const check::Footprint& footprint = array.footprint;
  host_ = static_cast<char*>(array.pointer);
  element_bytes_ = static_cast<int>(footprint.element_bytes);
  if (footprint.form == check::Footprint::Form::kVector && array.ld_name) {
    columns_ = array.ld == 0 ? 1 : static_cast<int>(footprint.hull().end / element_bytes_ - 1) / std::abs(array.ld) + 1;
    host_pitch_ = std::max<int>(std::abs(array.ld), 1);
    ld_ = array.ld > 0 ? 1 : array.ld < 0 ? -1 : 0;
  } else if (is_band || !array.ld_name) {
    first_ = static_cast<int>(footprint.hull().begin / element_bytes_);
    columns_ = static_cast<int>(footprint.hull().size() / element_bytes_);
    ld_ = array.ld;
  } else {
    ld_ = rows_ = static_cast<int>(footprint.rows);
    columns_ = static_cast<int>(footprint.columns);
    host_pitch_ = static_cast<int>(array.ld);
  }
  // As the column is the element, an array may have more than 2^31 numbers.
  if (const cublasStatus_t status = cublasAlloc(first_ + columns_, rows_ * element_bytes_, &device_)) return status;
  return array.reads() || !footprint.rectangular() ? move(true) : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t DeviceArray::move(bool up) const {
  const std::size_t offset_bytes = static_cast<std::size_t>(first_) * element_bytes_;
  char *host = host_ + offset_bytes, *device = static_cast<char*>(device_) + offset_bytes;
  if (rows_ == 1)
    return up ? cublasSetVector(columns_, element_bytes_, host, host_pitch_, device, 1)
              : cublasGetVector(columns_, element_bytes_, device, 1, host, host_pitch_);
  return up ? cublasSetMatrix(rows_, columns_, element_bytes_, host, host_pitch_, device, rows_)
            : cublasGetMatrix(rows_, columns_, element_bytes_, device, rows_, host, host_pitch_);
}

bool is_band(const blas::Arguments& arguments, blas::Slot slot) {
  using enum blas::Family;
  const blas::Family family = arguments.family();
  return slot == blas::Slot::kA && (family == kGbmv || family == kSbmv || family == kTbmv || family == kTbsv);
}

blas::Arguments describe_thunk(const blas::Routine& routine, const Words& words) {
  blas::Arguments arguments = blas::decode(routine, words.data());
  // cuBLAS multiplies by a zero alpha in scal, so only beta spares an upload.
  const Array& beta = arguments[blas::Slot::kBeta];
  if (beta.reads() && blas::is_zero(beta.pointer, beta.type)) blas::apply_zero(arguments, blas::Slot::kBeta);
  return arguments;
}

cublasStatus_t call_with_host_arrays(const blas::Routine& routine, void* function, void* const* references) {
  Words words = load_words(routine, references);
  const blas::Arguments arguments = describe_thunk(routine, words);
  // cuBLAS refuses the call, or returns at once, before it looks at an array.
  if (arguments.flaw) return call(routine, function, words);
  std::array<DeviceArray, blas::kSlots> copies;
  for (std::size_t i = 0; i < routine.parameters.size(); ++i) {
    const blas::Parameter& parameter = routine.parameters[i];
    const Array& array = arguments[parameter.slot];
    DeviceArray& copy = copies[static_cast<int>(parameter.slot)];
    if (is_on_device(routine, parameter)) {
      const cublasStatus_t status =
          array.used() ? copy.upload(array, is_band(arguments, parameter.slot)) : CUBLAS_STATUS_SUCCESS;
      if (status != CUBLAS_STATUS_SUCCESS) return keep_status(status);
      words[i] = reinterpret_cast<blas::Word>(copy.pointer());
    } else if (parameter.role == blas::Role::kLd && copy.pointer()) {
      words[i] = copy.ld();
    }
  }
  cublasStatus_t status = call(routine, function, words);
  for (int slot = 0; slot < blas::kSlots && status == CUBLAS_STATUS_SUCCESS; ++slot)
    if (copies[slot].pointer() && arguments.arrays[slot].writes()) status = copies[slot].download();
  return keep_status(status);
}

}  // namespace

int enter(const blas::Routine& routine, void* function, void* const* references) {
  return routine.legacy ? call_with_host_arrays(routine, function, references)
                        : call_with_device_pointers(routine, function, references);
}

}  // namespace cuvet::fortran
