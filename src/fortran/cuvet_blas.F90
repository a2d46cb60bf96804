! Device arrays that know their type and shape, and BLAS on them.
!
! Element sizes, counts and leading dimensions come from the arrays, so they cannot be given wrongly; mixed precisions
! do not compile, and shapes that do not fit stop the program with both of them named. typed_blas.inc is written once
! and included for each of the four types, and `use` merges the generic names.
module cuvet_blas_common
  use iso_c_binding, only: c_intptr_t
  implicit none

  ! A vector is a matrix with one column.
  type, abstract :: device_array
    integer(c_intptr_t) :: address = 0
    integer :: rows = 0, columns = 0
  end type

  integer, external :: cublas_alloc, cublas_free, cublas_set_matrix, cublas_get_matrix, cublas_get_error

contains

  subroutine require_success(status, what)
    integer, intent(in) :: status
    character(*), intent(in) :: what
    character(80) :: message
    if (status == 0) return
    write (message, '(3a, i0)') 'cuvet_blas: ', what, ' failed with cuBLAS status ', status
    error stop trim(message)
  end subroutine

  subroutine require_shape(what, found, wanted)
    character(*), intent(in) :: what
    integer, intent(in) :: found(2), wanted(2)
    character(160) :: message
    if (all(found == wanted)) return
    write (message, '(2a, 4(a, i0))') 'cuvet_blas: ', what, ' is ', found(1), ' x ', found(2), &
      ', but must be ', wanted(1), ' x ', wanted(2)
    error stop trim(message)
  end subroutine

  ! The shape of an array, or of its transpose if `trans` is there and not 'N'.
  pure function shape_of(array, trans) result(extents)
    class(device_array), intent(in) :: array
    character, intent(in), optional :: trans
    integer :: extents(2)
    extents = [array%rows, array%columns]
    if (index('Nn', letter(trans, 'N')) == 0) extents = [array%columns, array%rows]
  end function

  pure character function letter(given, default)
    character, intent(in), optional :: given
    character, intent(in) :: default
    letter = default
    if (present(given)) letter = given
  end function

  pure integer function ld(array)
    class(device_array), intent(in) :: array
    ld = max(array%rows, 1)
  end function

  ! Keeps the allocation if it has that shape already.
  subroutine reshape_array(array, rows, columns, element_bytes)
    class(device_array), intent(inout) :: array
    integer, intent(in) :: rows, columns, element_bytes
    if (all(shape_of(array) == [rows, columns])) return
    call release(array)
    array%rows = rows
    array%columns = columns
    if (rows == 0 .or. columns == 0) return
    ! Neither factor overflows for an array that fits a GPU.
    call require_success(cublas_alloc(max(rows, columns), min(rows, columns) * element_bytes, array%address), &
                         'an allocation')
  end subroutine

  ! Frees the device memory. An array that has none is left alone.
  impure elemental subroutine release(array)
    class(device_array), intent(inout) :: array
    if (array%address /= 0) call require_success(cublas_free(array%address), 'release')
    array%address = 0
    array%rows = 0
    array%columns = 0
  end subroutine
end module

#define MODULE_NAME cuvet_blas_s
#define DEVICE device_real32
#define NUMBER real(4)
#define BLAS(stem) cublas_s/**/stem
#define CUBLAS_DOT cublas_sdot
#define CUBLAS_NRM2 cublas_snrm2
#define CUBLAS_GER cublas_sger
#include "typed_blas.inc"

#define MODULE_NAME cuvet_blas_d
#define DEVICE device_real64
#define NUMBER real(8)
#define BLAS(stem) cublas_d/**/stem
#define CUBLAS_DOT cublas_ddot
#define CUBLAS_NRM2 cublas_dnrm2
#define CUBLAS_GER cublas_dger
#include "typed_blas.inc"

#define MODULE_NAME cuvet_blas_c
#define DEVICE device_complex32
#define NUMBER complex(4)
#define BLAS(stem) cublas_c/**/stem
#define CUBLAS_DOT cublas_cdotc
#define CUBLAS_NRM2 cublas_scnrm2
#define CUBLAS_GER cublas_cgeru
#include "typed_blas.inc"

#define MODULE_NAME cuvet_blas_z
#define DEVICE device_complex64
#define NUMBER complex(8)
#define BLAS(stem) cublas_z/**/stem
#define CUBLAS_DOT cublas_zdotc
#define CUBLAS_NRM2 cublas_dznrm2
#define CUBLAS_GER cublas_zgeru
#include "typed_blas.inc"

module cuvet_blas
  use cuvet_blas_common, only: release, shape_of
  use cuvet_blas_s
  use cuvet_blas_d
  use cuvet_blas_c
  use cuvet_blas_z
  implicit none
end module
