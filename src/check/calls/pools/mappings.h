// Memory that the program maps itself: with the driver's virtual memory calls, or from another process.
//
// Mappings that touch are one allocation, since that is what programs put them together for. Once a pool hands out a
// part of one, the whole reservation is the pool's segment, and its mappings are no longer told apart.
#pragma once

#include "check/calls/checker.h"

namespace cuvet::check {

void add_mapping(Checker& checker, const char* name, Span range, int device);
// For a mapping that cuvet cannot follow, such as one of the host's memory: nothing in its reservation is judged.
void add_foreign_mapping(Checker& checker, Span range);
void remove_mappings(Checker& checker, const char* name, Span range);
void remove_reservation(Checker& checker, const char* name, Span range);

// Puts the reservation in the place of the mapping and its neighbours, and returns that.
AllocationRef take_reservation_as_segment(Checker& checker, const AllocationRef& mapping);

}  // namespace cuvet::check
