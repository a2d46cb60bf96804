// A derived datatype is not taken apart, since its constructors' numbers differ between implementations. MPI unpacks
// one item of ones into zeroed memory, and that shows its bytes.
#include "intercept/libs/mpi/datatypes.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string_view>
#include <utility>

namespace cuvet::intercept::mpi {
namespace {

constexpr size_t kMostPieces = 256;
constexpr ptrdiff_t kLargestItemBytes = ptrdiff_t{1} << 31;

struct KnownDatatypes {
  std::mutex mutex;
  absl::flat_hash_map<Word, std::shared_ptr<const Datatype>> by_handle;
};

KnownDatatypes& known_datatypes() {
  static auto& known = *new KnownDatatypes;
  return known;
}

check::Element element_of_mpi(Word handle, int size_bytes) {
  char name[256] = "";  // no MPI_MAX_OBJECT_NAME is larger
  int length = 0;
  ask<"PMPI_Type_get_name">(handle, +name, &length);
  constexpr std::string_view kReals[] = {"MPI_FLOAT", "MPI_DOUBLE", "MPI_REAL",
                                         "MPI_REAL4", "MPI_REAL8",  "MPI_DOUBLE_PRECISION"};
  using enum check::Element;
  if (std::ranges::find(kReals, name) == std::end(kReals)) return kUntyped;
  return size_bytes == sizeof(float) ? kFloat : size_bytes == sizeof(double) ? kDouble : kUntyped;
}

// Makes the last piece a further column of the one before, or a further layer, if it continues that one's pattern.
void merge_last_piece(std::vector<Piece>& pieces, size_t check::Footprint::* count, size_t check::Footprint::* pitch) {
  if (pieces.size() < 2) return;
  const Piece& last = pieces.back();
  Piece& before = pieces[pieces.size() - 2];
  check::Footprint& shape = before.footprint;
  const auto distance = static_cast<size_t>(last.offset_bytes - before.offset_bytes);
  const bool is_alike = shape.rows == last.footprint.rows &&
                        (count == &check::Footprint::columns ||
                         (shape.columns == last.footprint.columns && shape.pitch_bytes == last.footprint.pitch_bytes));
  if (!is_alike || (shape.*count > 1 && distance != shape.*count * (shape.*pitch))) return;
  shape.*pitch = distance / (shape.*count)++;
  pieces.pop_back();
}

std::vector<Piece> pieces_of_marks(std::string_view marks, ptrdiff_t lowest) {
  std::vector<Piece> planes, pieces;
  for (size_t begin = marks.find('\1'); begin != std::string_view::npos;) {
    const size_t end = std::min(marks.find('\0', begin), marks.size());
    planes.push_back({lowest + static_cast<ptrdiff_t>(begin), check::pitched(end - begin, 1, end - begin)});
    merge_last_piece(planes, &check::Footprint::columns, &check::Footprint::pitch_bytes);
    begin = marks.find('\1', end);
  }
  for (const Piece& plane : planes) {
    pieces.push_back(plane);
    merge_last_piece(pieces, &check::Footprint::layers, &check::Footprint::layer_pitch_bytes);
  }
  return pieces;
}

std::shared_ptr<const Datatype> measure_datatype(Word handle, Word communicator) {
  int size_bytes = 0;
  ptrdiff_t lower_bound = 0, lowest = 0, span_bytes = 0;
  Datatype type;
  if (!ask<"PMPI_Type_size">(handle, &size_bytes) ||
      !ask<"PMPI_Type_get_extent">(handle, &lower_bound, &type.extent_bytes) ||
      !ask<"PMPI_Type_get_true_extent">(handle, &lowest, &span_bytes))
    return nullptr;
  type.element = element_of_mpi(handle, size_bytes);
  if (size_bytes == span_bytes) {
    type.pieces = {{lowest, check::bytes(size_bytes)}};
  } else if (size_bytes != 0) {
    const bool is_small = size_bytes > 0 && span_bytes <= kLargestItemBytes;
    // Pages of it that MPI does not write take no memory.
    const std::unique_ptr<char, void (*)(void*)> marks(
        is_small ? static_cast<char*>(std::calloc(span_bytes, 1)) : nullptr, std::free);
    int position = 0;
    if (marks && ask<"PMPI_Unpack">(std::vector<char>(size_bytes, 1).data(), size_bytes, &position,
                                    check::address_of(marks.get()) - lowest, 1, handle, communicator))
      type.pieces = pieces_of_marks({marks.get(), static_cast<size_t>(span_bytes)}, lowest);
    type.is_exact = !type.pieces.empty();
  }
  return std::make_shared<const Datatype>(std::move(type));
}

}  // namespace

std::shared_ptr<const Datatype> find_datatype(Word handle, Word communicator) {
  if (constants().handle_bytes == sizeof(int)) handle = static_cast<unsigned>(handle);
  KnownDatatypes& known = known_datatypes();
  const std::scoped_lock lock(known.mutex);
  std::shared_ptr<const Datatype>& type = known.by_handle[handle];
  if (!type) type = measure_datatype(handle, communicator);
  return type;
}

void forget_datatype(Word handle) {
  KnownDatatypes& known = known_datatypes();
  const std::scoped_lock lock(known.mutex);
  known.by_handle.erase(handle);
}

bool add_pieces(const Datatype& type, ptrdiff_t first, int64_t count, std::vector<Piece>& pieces) {
  if (count <= 0) return true;
  if (!type.is_exact) return false;
  const ptrdiff_t step = type.extent_bytes;
  for (Piece piece : type.pieces) {
    piece.offset_bytes += first * step;
    check::Footprint& shape = piece.footprint;
    if (shape.form == check::Footprint::Form::kBytes && std::cmp_equal(shape.rows, step)) {
      pieces.push_back({piece.offset_bytes, check::vector(shape.rows, count)});
    } else if (step > 0 && shape.columns * shape.layers == 1) {
      pieces.push_back({piece.offset_bytes, check::pitched(shape.rows, count, step)});
    } else if (step > 0 && shape.layers == 1) {
      pieces.push_back({piece.offset_bytes, check::pitched(shape.rows, shape.columns, shape.pitch_bytes, count, step)});
    } else {
      for (int64_t item = 0; item < count && pieces.size() <= kMostPieces; ++item)
        pieces.push_back({piece.offset_bytes + item * step, shape});
    }
    if (pieces.size() > kMostPieces) return false;
  }
  return true;
}

}  // namespace cuvet::intercept::mpi
