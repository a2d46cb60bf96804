! The arrays are real*4, but cuBLAS is told that an element has 8 bytes. Small sizes give wrong numbers in silence.
program matrix_times_vector
  implicit none
  integer, parameter :: n = 80, element_size = 8
  real*4 :: a(n, n), x(n), y(n)
  integer*8 :: dev_a, dev_x, dev_y

  a = 1
  x = 2
  call cublas_init()
  call cublas_alloc(n * n, element_size, dev_a)
  call cublas_alloc(n, element_size, dev_x)
  call cublas_alloc(n, element_size, dev_y)
  call cublas_set_matrix(n, n, element_size, a, n, dev_a, n)
  call cublas_set_vector(n, element_size, x, 1, dev_x, 1)
  call cublas_sgemv('N', n, n, 1.0, dev_a, n, dev_x, 1, 0.0, dev_y, 1)
  call cublas_get_vector(n, element_size, dev_y, 1, y, 1)
  call cublas_free(dev_a)
  call cublas_free(dev_x)
  call cublas_free(dev_y)
  call cublas_shutdown()
end program
