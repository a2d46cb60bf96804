! The part of cuvet_blas that depends on the type of the numbers. An output that is only written takes its shape from
! the inputs; one that is updated must have it.
module MODULE_NAME
  use cuvet_blas_common
  implicit none
  private
  public :: DEVICE, upload, download, copy, scal, axpy, dot, nrm2, gemv, ger, trsv, gemm, syrk, trsm

  type, extends(device_array) :: DEVICE
  end type

  NUMBER, parameter :: zero = 0, one = 1
  integer, parameter :: element_bytes = storage_size(one) / 8

  interface upload; module procedure upload_vector, upload_matrix; end interface
  interface download; module procedure download_vector, download_matrix; end interface
  interface copy; module procedure typed_copy; end interface
  interface scal; module procedure typed_scal; end interface
  interface axpy; module procedure typed_axpy; end interface
  interface dot; module procedure typed_dot; end interface
  interface nrm2; module procedure typed_nrm2; end interface
  interface gemv; module procedure typed_gemv; end interface
  interface ger; module procedure typed_ger; end interface
  interface trsv; module procedure typed_trsv; end interface
  interface gemm; module procedure typed_gemm; end interface
  interface syrk; module procedure typed_syrk; end interface
  interface trsm; module procedure typed_trsm; end interface

contains

  pure function factor(given, default)
    NUMBER, intent(in), optional :: given
    NUMBER, intent(in) :: default
    NUMBER :: factor
    factor = default
    if (present(given)) factor = given
  end function

  subroutine prepare_output(what, array, rows, columns, beta)
    character(*), intent(in) :: what
    type(DEVICE), intent(inout) :: array
    integer, intent(in) :: rows, columns
    NUMBER, intent(in), optional :: beta
    if (.not. present(beta)) call reshape_array(array, rows, columns, element_bytes)
    call require_shape(what, shape_of(array), [rows, columns])
  end subroutine

  subroutine upload_numbers(numbers, rows, columns, to)
    NUMBER, intent(in) :: numbers(*)
    integer, intent(in) :: rows, columns
    type(DEVICE), intent(inout) :: to
    call reshape_array(to, rows, columns, element_bytes)
    call require_success(cublas_set_matrix(rows, columns, element_bytes, numbers, ld(to), to%address, ld(to)), 'upload')
  end subroutine

  subroutine upload_vector(from, to)
    NUMBER, intent(in) :: from(:)
    type(DEVICE), intent(inout) :: to
    call upload_numbers(from, size(from), 1, to)
  end subroutine

  subroutine upload_matrix(from, to)
    NUMBER, intent(in) :: from(:, :)
    type(DEVICE), intent(inout) :: to
    call upload_numbers(from, size(from, 1), size(from, 2), to)
  end subroutine

  subroutine download_numbers(from, rows, columns, numbers)
    type(DEVICE), intent(in) :: from
    integer, intent(in) :: rows, columns
    NUMBER, intent(out) :: numbers(*)
    call require_shape('the host array of download', [rows, columns], shape_of(from))
    call require_success(cublas_get_matrix(rows, columns, element_bytes, from%address, ld(from), numbers, ld(from)), &
                         'download')
  end subroutine

  subroutine download_vector(from, to)
    type(DEVICE), intent(in) :: from
    NUMBER, intent(out) :: to(:)
    call download_numbers(from, size(to), 1, to)
  end subroutine

  subroutine download_matrix(from, to)
    type(DEVICE), intent(in) :: from
    NUMBER, intent(out) :: to(:, :)
    call download_numbers(from, size(to, 1), size(to, 2), to)
  end subroutine

  subroutine typed_copy(x, y)
    type(DEVICE), intent(in) :: x
    type(DEVICE), intent(inout) :: y
    call reshape_array(y, x%rows, x%columns, element_bytes)
    call BLAS(copy)(x%rows * x%columns, x%address, 1, y%address, 1)
    call require_success(cublas_get_error(), 'copy')
  end subroutine

  subroutine typed_scal(alpha, x)
    NUMBER, intent(in) :: alpha
    type(DEVICE), intent(inout) :: x
    call BLAS(scal)(x%rows * x%columns, alpha, x%address, 1)
    call require_success(cublas_get_error(), 'scal')
  end subroutine

  subroutine typed_axpy(alpha, x, y)
    NUMBER, intent(in) :: alpha
    type(DEVICE), intent(in) :: x
    type(DEVICE), intent(inout) :: y
    call require_shape('y of axpy', shape_of(y), shape_of(x))
    call BLAS(axpy)(x%rows * x%columns, alpha, x%address, 1, y%address, 1)
    call require_success(cublas_get_error(), 'axpy')
  end subroutine

  ! Conjugates x, as dot_product does.
  function typed_dot(x, y) result(total)
    type(DEVICE), intent(in) :: x, y
    NUMBER :: total
    NUMBER, external :: CUBLAS_DOT
    call require_shape('y of dot', shape_of(y), shape_of(x))
    total = CUBLAS_DOT(x%rows * x%columns, x%address, 1, y%address, 1)
    call require_success(cublas_get_error(), 'dot')
  end function

  function typed_nrm2(x) result(norm)
    type(DEVICE), intent(in) :: x
    real(kind(one)) :: norm
    real(kind(one)), external :: CUBLAS_NRM2
    norm = CUBLAS_NRM2(x%rows * x%columns, x%address, 1)
    call require_success(cublas_get_error(), 'nrm2')
  end function

  subroutine typed_gemv(a, x, y, alpha, beta, trans)
    type(DEVICE), intent(in) :: a, x
    type(DEVICE), intent(inout) :: y
    NUMBER, intent(in), optional :: alpha, beta
    character, intent(in), optional :: trans
    integer :: extents(2)
    extents = shape_of(a, trans)
    call require_shape('x of gemv', shape_of(x), [extents(2), 1])
    call prepare_output('y of gemv', y, extents(1), 1, beta)
    ! Unlike gemv, gemm sets y when there is nothing to sum.
    call BLAS(gemm)(letter(trans, 'N'), 'N', extents(1), 1, extents(2), factor(alpha, one), a%address, ld(a), &
                    x%address, ld(x), factor(beta, zero), y%address, ld(y))
    call require_success(cublas_get_error(), 'gemv')
  end subroutine

  subroutine typed_ger(x, y, a, alpha)
    type(DEVICE), intent(in) :: x, y
    type(DEVICE), intent(inout) :: a
    NUMBER, intent(in), optional :: alpha
    call require_shape('x of ger', shape_of(x), [a%rows, 1])
    call require_shape('y of ger', shape_of(y), [a%columns, 1])
    call CUBLAS_GER(a%rows, a%columns, factor(alpha, one), x%address, 1, y%address, 1, a%address, ld(a))
    call require_success(cublas_get_error(), 'ger')
  end subroutine

  subroutine typed_trsv(uplo, a, x, trans, diag)
    character, intent(in) :: uplo
    type(DEVICE), intent(in) :: a
    type(DEVICE), intent(inout) :: x
    character, intent(in), optional :: trans, diag
    call require_shape('x of trsv', shape_of(x), [a%rows, 1])
    call require_shape('a of trsv', shape_of(a), [a%rows, a%rows])
    call BLAS(trsv)(uplo, letter(trans, 'N'), letter(diag, 'N'), a%rows, a%address, ld(a), x%address, 1)
    call require_success(cublas_get_error(), 'trsv')
  end subroutine

  subroutine typed_gemm(a, b, c, alpha, beta, transa, transb)
    type(DEVICE), intent(in) :: a, b
    type(DEVICE), intent(inout) :: c
    NUMBER, intent(in), optional :: alpha, beta
    character, intent(in), optional :: transa, transb
    integer :: left(2), right(2)
    left = shape_of(a, transa)
    right = shape_of(b, transb)
    call require_shape('op(b) of gemm', right, [left(2), right(2)])
    call prepare_output('c of gemm', c, left(1), right(2), beta)
    call BLAS(gemm)(letter(transa, 'N'), letter(transb, 'N'), left(1), right(2), left(2), factor(alpha, one), &
                    a%address, ld(a), b%address, ld(b), factor(beta, zero), c%address, ld(c))
    call require_success(cublas_get_error(), 'gemm')
  end subroutine

  ! Sets only one triangle, so c must exist.
  subroutine typed_syrk(uplo, a, c, alpha, beta, trans)
    character, intent(in) :: uplo
    type(DEVICE), intent(in) :: a
    type(DEVICE), intent(inout) :: c
    NUMBER, intent(in), optional :: alpha, beta
    character, intent(in), optional :: trans
    integer :: extents(2)
    extents = shape_of(a, trans)
    call require_shape('c of syrk', shape_of(c), [extents(1), extents(1)])
    call BLAS(syrk)(uplo, letter(trans, 'N'), extents(1), extents(2), factor(alpha, one), a%address, ld(a), &
                    factor(beta, zero), c%address, ld(c))
    call require_success(cublas_get_error(), 'syrk')
  end subroutine

  subroutine typed_trsm(uplo, a, b, alpha, side, trans, diag)
    character, intent(in) :: uplo
    type(DEVICE), intent(in) :: a
    type(DEVICE), intent(inout) :: b
    NUMBER, intent(in), optional :: alpha
    character, intent(in), optional :: side, trans, diag
    integer :: order
    order = merge(b%rows, b%columns, index('Ll', letter(side, 'L')) > 0)
    call require_shape('a of trsm', shape_of(a), [order, order])
    call BLAS(trsm)(letter(side, 'L'), uplo, letter(trans, 'N'), letter(diag, 'N'), b%rows, b%columns, &
                    factor(alpha, one), a%address, ld(a), b%address, ld(b))
    call require_success(cublas_get_error(), 'trsm')
  end subroutine
end module

#undef MODULE_NAME
#undef DEVICE
#undef NUMBER
#undef BLAS
#undef CUBLAS_DOT
#undef CUBLAS_NRM2
#undef CUBLAS_GER
