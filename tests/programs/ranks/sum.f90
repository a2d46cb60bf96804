! Fortran's binding of MPI calls the PMPI_ names. With an argument the count is too large.
program sum_ranks
  use, intrinsic :: iso_c_binding
  use mpi
  implicit none
  interface
    integer(c_int) function cuda_malloc(pointer, size) bind(c, name="cudaMalloc")
      import
      type(c_ptr) :: pointer
      integer(c_size_t), value :: size
    end function
    integer(c_int) function cuda_memcpy(to, from, size, kind) bind(c, name="cudaMemcpy")
      import
      type(c_ptr), value :: to, from
      integer(c_size_t), value :: size
      integer(c_int), value :: kind
    end function
    integer(c_int) function cuda_synchronize() bind(c, name="cudaDeviceSynchronize")
      import
    end function
  end interface
  real(c_double), target :: values(4) = 1.5d0
  real(c_double), pointer :: on_device(:)
  type(c_ptr) :: address
  integer :: status

  call mpi_init(status)
  status = cuda_malloc(address, c_sizeof(values))
  status = cuda_memcpy(address, c_loc(values), c_sizeof(values), 1)
  status = cuda_synchronize()
  call c_f_pointer(address, on_device, [4])
  call mpi_allreduce(mpi_in_place, on_device, 4 + command_argument_count(), mpi_double_precision, mpi_sum, & ! SUM
                     mpi_comm_world, status)
  status = cuda_memcpy(c_loc(values), address, c_sizeof(values), 2)
  print '(f3.1)', values(4)
  call mpi_finalize(status)
end program
