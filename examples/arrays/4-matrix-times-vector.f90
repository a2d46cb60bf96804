! Element sizes and shapes come from the arrays, so there is none to get wrong.
program matrix_times_vector
  use cuvet_blas
  implicit none
  integer, parameter :: n = 80
  real*4 :: a(n, n) = 1, x(n) = 2, y(n)
  type(device_real32) :: dev_a, dev_x, dev_y

  call upload(a, dev_a)
  call upload(x, dev_x)
  call gemv(dev_a, dev_x, dev_y)
  call download(dev_y, y)
  call release(dev_a)
  call release(dev_x)
  call release(dev_y)
  print '(f0.1)', y(1)
end program
