! Faults of Fortran host code, under gfortran's own handler of signals. A second argument chooses the correct twin.
program faults
  use iso_c_binding
  implicit none
  interface
    integer(c_int) function cudaMalloc(p, bytes) bind(c, name='cudaMalloc')
      import; type(c_ptr) :: p; integer(c_size_t), value :: bytes
    end function
    integer(c_int) function cudaFree(p) bind(c, name='cudaFree')
      import; type(c_ptr), value :: p
    end function
  end interface
  character(len=20) :: scenario
  logical :: fixed
  type(c_ptr) :: gpu_field
  real, pointer, volatile :: view(:)
  real, target :: own(8)
  integer :: rc

  call get_command_argument(1, scenario)
  fixed = command_argument_count() > 1
  rc = cudaMalloc(gpu_field, 32_c_size_t)
  view => own
  if (scenario == 'device' .and. .not. fixed) call c_f_pointer(gpu_field, view, [8])
  if (scenario == 'null' .and. .not. fixed) call c_f_pointer(c_null_ptr, view, [8])
  view(2) = 1 ! STORE
  if (scenario == 'overflow' .and. .not. fixed) call relax()
  rc = cudaFree(gpu_field)
  print '(a)', 'ok'
contains
  recursive subroutine relax()
    real(8) :: plate(4000, 4000) ! PLATE
    call random_number(plate)
    print *, sum(plate)
  end subroutine
end program
