// All that LAPACK needs of gfortran's runtime, so that cuvet does not bring that into the program.
#include <algorithm>
#include <cstddef>

extern "C" void join_fortran_strings(size_t size, char* joined, size_t first_size, const char* first,
                                     size_t second_size, const char* second) asm("_gfortran_concat_string");

void join_fortran_strings(size_t size, char* joined, size_t first_size, const char* first, size_t second_size,
                          const char* second) {
  char* end = std::copy_n(first, std::min(first_size, size), joined);
  end = std::copy_n(second, std::min<size_t>(second_size, joined + size - end), end);
  std::fill(end, joined + size, ' ');
}
