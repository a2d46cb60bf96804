! binding SCENARIO [fixed]: one mistake with the device-pointer form of the binding, or its correct twin.
module fields
  real(4) :: vect(80) = 1
end module

module c_api
  use iso_c_binding
  interface
    integer(c_int) function create(handle) bind(c, name='cublasCreate_v2')
      import; type(c_ptr) :: handle
    end function
    integer(c_int) function destroy(handle) bind(c, name='cublasDestroy_v2')
      import; type(c_ptr), value :: handle
    end function
    integer(c_int) function scal(handle, n, alpha, x, incx) bind(c, name='cublasSscal_v2')
      import; type(c_ptr), value :: handle; integer(c_int), value :: n, incx; integer(8), value :: x
      type(*) :: alpha
    end function
    ! The names and the result convention of Intel's compiler.
    subroutine intel_scal(n, alpha, x, incx) bind(c, name='CUBLAS_SSCAL')
      import; integer(c_int) :: n, incx; real(c_float) :: alpha; integer(8) :: x
    end subroutine
    subroutine intel_dotc(total, n, x, incx, y, incy) bind(c, name='CUBLAS_CDOTC')
      import; complex(c_float) :: total; integer(c_int) :: n, incx, incy; integer(8) :: x, y
    end subroutine
  end interface
end module

program binding
  use fields
  use c_api
  implicit none
  integer, external :: cublas_init, cublas_alloc, cublas_free, cublas_shutdown, cublas_get_error
  integer, external :: cublas_set_vector, cublas_get_vector, cublas_sgemv, cublas_isamax, cublas_own_set_vector
  real(4), external :: cublas_sasum
  complex(4), external :: cublas_cdotu
  character(40) :: scenario
  logical :: fixed
  integer(8) :: dev_x, dev_y
  integer :: rc

  call get_command_argument(1, scenario)
  fixed = command_argument_count() > 1
  rc = cublas_init()
  rc = cublas_alloc(100, 4, dev_x)
  rc = cublas_alloc(100, 4, dev_y)
  rc = cublas_set_vector(80, 4, vect, 1, dev_x, 1)
  if (chosen('module-variable')) rc = cublas_set_vector(merge(80, 100, fixed), 4, vect, 1, dev_y, 1) ! @module-variable
  if (chosen('own-wrappers')) rc = cublas_own_set_vector(merge(80, 100, fixed), 4, vect, 1, dev_y, 1) ! @own-wrappers
  if (chosen('in-pairs')) rc = cublas_set_vector(40, 8, vect, 1, dev_y, 1)
  if (chosen('allocatable')) call short_allocatable()
  if (chosen('common-block')) call common_block()
  if (chosen('host-array')) call host_array()
  if (chosen('leading-dimension')) call leading_dimension()
  if (chosen('c-binding')) call c_binding()
  if (chosen('freed')) call freed()
  if (chosen('results')) call results()
  rc = cublas_free(dev_x)
  rc = cublas_free(dev_y)
  rc = cublas_shutdown()
  print '(a)', 'ok'

contains

  logical function chosen(name)
    character(*), intent(in) :: name
    chosen = scenario == name .or. scenario == 'all'
  end function

  subroutine short_allocatable()
    real(4), allocatable :: answer(:)
    allocate (answer(merge(80, 40, fixed)))
    rc = cublas_get_vector(80, 4, dev_x, 1, answer, 1) ! @allocatable
  end subroutine

  ! An array may run on into the rest of its COMMON block, but not past it.
  subroutine common_block()
    real(4) :: head(10), tail(10)
    common /pair/ head, tail
    rc = cublas_get_vector(merge(20, 30, fixed), 4, dev_x, 1, head, 1) ! @common-block
  end subroutine

  subroutine host_array()
    integer(8) :: pointer
    pointer = merge(dev_x, loc(vect), fixed)
    call cublas_sscal(80, 1.0, pointer, 1) ! @host-array
  end subroutine

  subroutine leading_dimension()
    rc = cublas_sgemv('N', 8, 4, 1.0, dev_x, merge(8, 4, fixed), dev_x, 1, 0.0, dev_y, 1) ! @leading-dimension
    if (rc /= cublas_get_error() .or. (fixed .and. rc /= 0)) error stop 'wrong status'
  end subroutine

  subroutine c_binding()
    type(c_ptr) :: handle
    real(8) :: wide_factor
    wide_factor = 1
    rc = create(handle)
    if (fixed) rc = scal(handle, 80, 1.0, dev_x, 1)
    if (.not. fixed) rc = scal(handle, 80, wide_factor, dev_x, 1) ! @c-binding
    rc = destroy(handle)
  end subroutine

  subroutine freed()
    integer(8) :: dev_z
    rc = cublas_alloc(80, 4, dev_z)
    if (.not. fixed) rc = cublas_free(dev_z)
    call cublas_scopy(80, dev_x, 1, dev_z, 1) ! @freed
    if (fixed) rc = cublas_free(dev_z)
  end subroutine

  subroutine results()
    complex(4) :: total
    call intel_scal(1, 3.0, dev_x + 4, 1)
    call intel_dotc(total, 2, dev_x, 1, dev_x, 1)
    if (cublas_isamax(80, dev_x, 1) /= 2 .or. cublas_sasum(80, dev_x, 1) /= 82) error stop 'wrong real result'
    if (total /= (12, 0) .or. cublas_cdotu(2, dev_x, 1, dev_x, 1) /= (-8, 8)) error stop 'wrong complex result'
  end subroutine
end program
