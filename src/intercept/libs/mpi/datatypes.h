// The bytes that one of MPI's datatypes covers.
#pragma once

#include <memory>
#include <vector>

#include "check/operands/call.h"
#include "intercept/libs/mpi/library.h"

namespace cuvet::intercept::mpi {

struct Piece {
  ptrdiff_t offset_bytes = 0;
  check::Footprint footprint;
};

struct Datatype {
  check::Element element = check::Element::kUntyped;
  ptrdiff_t extent_bytes = 0;  // from one item to the next
  std::vector<Piece> pieces;   // of one item
  bool is_exact = true;        // or else it is too irregular, and has no pieces
};

// Null if MPI does not know it.
std::shared_ptr<const Datatype> find_datatype(Word handle, Word communicator);
void forget_datatype(Word handle);

// Adds the pieces of `count` items from item `first` on, and tells whether they were few enough.
bool add_pieces(const Datatype& type, ptrdiff_t first, int64_t count, std::vector<Piece>& pieces);

}  // namespace cuvet::intercept::mpi
