! Arrays of real(4) go to cuBLAS with an element size of 8, in each of the places where Fortran keeps arrays.
!
! Arguments: the place, the order N (80 or 120), and "fixed" for the correct twin. The place "double" is the half-fix,
! whose arrays are real(8) while the routine is still SGEMV.
module held
  implicit none
  real(4) :: small_matrix(80, 80), small_vect(80), large_matrix(120, 120), large_vect(120)
  integer :: width = 8
  integer, external :: cublas_alloc, cublas_free, cublas_set_vector, cublas_set_matrix, cublas_get_vector
contains
  subroutine multiply(n, matrix, vect)
    integer, intent(in) :: n
    real(4) :: matrix(n, n), vect(n)
    integer(8) :: gpu_matrix, gpu_vect, gpu_result
    integer :: rc
    matrix = 1
    vect = 2
    rc = cublas_alloc(n * n, width, gpu_matrix) + cublas_alloc(n, width, gpu_vect) + cublas_alloc(n, width, gpu_result)
    rc = rc + cublas_set_matrix(n, n, width, matrix, n, gpu_matrix, n) ! TRANSFER
    rc = rc + cublas_set_vector(n, width, vect, 1, gpu_vect, 1)
    call cublas_sgemv('N', n, n, 1.0, gpu_matrix, n, gpu_vect, 1, 0.0, gpu_result, 1)
    rc = rc + cublas_get_vector(n, width, gpu_result, 1, vect, 1)
    rc = rc + cublas_free(gpu_matrix) + cublas_free(gpu_vect) + cublas_free(gpu_result)
    if (rc == 0 .and. all(vect == 2 * n)) print '(a)', 'ok'
  end subroutine

  recursive subroutine on_stack(n)
    integer, intent(in) :: n
    real(4) :: matrix_80(80, 80), vect_80(80), matrix_120(120, 120), vect_120(120)
    if (n == 80) call multiply(n, matrix_80, vect_80)
    if (n == 120) call multiply(n, matrix_120, vect_120)
  end subroutine

  subroutine automatic(n)
    integer, intent(in) :: n
    real(4) :: automatic_matrix(n, n), automatic_vect(n)
    call multiply(n, automatic_matrix, automatic_vect)
  end subroutine

  subroutine in_double(n, fixed)
    integer, intent(in) :: n
    logical, intent(in) :: fixed
    real(8), allocatable :: wide_matrix(:, :), wide_vect(:)
    integer(8) :: gpu_matrix, gpu_vect, gpu_result
    integer :: rc
    allocate(wide_matrix(n, n), wide_vect(n), source=1d0)
    rc = cublas_alloc(n * n, 8, gpu_matrix) + cublas_alloc(n, 8, gpu_vect) + cublas_alloc(n, 8, gpu_result)
    rc = rc + cublas_set_matrix(n, n, 8, wide_matrix, n, gpu_matrix, n) + cublas_set_vector(n, 8, wide_vect, 1, gpu_vect, 1)
    if (fixed) then
      call cublas_dgemv('N', n, n, 1d0, gpu_matrix, n, gpu_vect, 1, 0d0, gpu_result, 1)
    else
      call cublas_sgemv('N', n, n, 1.0, gpu_matrix, n, gpu_vect, 1, 0.0, gpu_result, 1) ! ROUTINE
    end if
    rc = rc + cublas_get_vector(n, 8, gpu_result, 1, wide_vect, 1)
    rc = rc + cublas_free(gpu_matrix) + cublas_free(gpu_vect) + cublas_free(gpu_result)
    if (rc == 0 .and. all(wide_vect == n)) print '(a)', 'ok'
  end subroutine
end module

program element_size
  use held
  implicit none
  real(4), allocatable :: heap_matrix(:, :), heap_vect(:)
  character(20) :: place, order
  integer :: n
  call get_command_argument(1, place)
  call get_command_argument(2, order)
  read (order, *) n
  if (command_argument_count() > 2) width = 4
  call cublas_init()
  select case (place)
  case ('module')
    if (n == 80) call multiply(n, small_matrix, small_vect)
    if (n == 120) call multiply(n, large_matrix, large_vect)
  case ('allocatable')
    allocate(heap_matrix(n, n), heap_vect(n))
    call multiply(n, heap_matrix, heap_vect)
  case ('stack')
    call on_stack(n)
  case ('automatic')
    call automatic(n)
  case ('double')
    call in_double(n, width == 4)
  end select
  call cublas_shutdown()
end program
