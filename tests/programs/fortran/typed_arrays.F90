! The cuvet_blas module against Fortran's own arithmetic. With an argument, shapes do not fit; with -DMIXED, precisions.
#define CHECK(condition) if (.not. (condition)) error stop __LINE__
program typed_arrays
  use cuvet_blas
  implicit none
  real(8) :: a(3, 2), b(2, 4), c(3, 4), t(3, 3), s(3, 3), x(3), y(3), padded(6)
  complex(4) :: u(2) = [(1, 2), (3, -1)], outer(2, 2)
  real(4) :: empty(0), narrow(3) = [3, 0, 4]
  type(device_real64) :: d(6)
  type(device_complex32) :: d_u, d_outer
  type(device_real32) :: d_narrow
  type(device_complex64) :: d_wide
  integer :: i

  a = reshape([(dble(i), i = 1, 6)], shape(a))
  b = reshape([(dble(i - 3), i = 1, 8)], shape(b))
  t = reshape([1, 0, 0, 2, 1, 0, 3, 4, 2], shape(t))
  padded = [1, 9, 2, 9, 4, 9]
  x = padded(::2)
  call upload(a, d(1))
  call upload(b, d(2))
  if (command_argument_count() > 0) call gemm(d(2), d(1), d(3))
  call gemm(d(1), d(2), d(3))
  call gemm(d(1), d(2), d(3), alpha=2d0, beta=1d0)
  call download(d(3), c)
  CHECK(all(c == 3 * matmul(a, b)))

  call upload(padded(::2), d(4))
  call gemv(d(1), d(4), d(5), trans='T')
  call download(d(5), y(1:2))
  CHECK(all(y(1:2) == matmul(x, a)))
  call copy(d(4), d(5))
  call scal(2d0, d(5))
  call axpy(1d0, d(4), d(5))
  CHECK(dot(d(4), d(5)) == 3 * dot_product(x, x))

  call upload(t, d(6))
  call trsv('U', d(6), d(4))
  call download(d(4), y)
  CHECK(all(matmul(t, y) == x))
  call trsm('U', d(6), d(3), trans='T')
  call download(d(3), c)
  CHECK(all(matmul(transpose(t), c) == 3 * matmul(a, b)))
  call syrk('L', d(1), d(6))
  call download(d(6), s)
  CHECK(s(3, 1) == dot_product(a(3, :), a(1, :)) .and. s(1, 3) == t(1, 3))

  call upload(u, d_u)
  call upload(spread(u, 1, 2), d_outer)
  call ger(d_u, d_u, d_outer)
  call download(d_outer, outer)
  CHECK(outer(1, 2) == u(2) + u(1) * u(2) .and. dot(d_u, d_u) == dot_product(u, u))
  call upload(cmplx(u, kind=8), d_wide)
  CHECK(dot(d_wide, d_wide) == 15)
  call upload(empty, d_narrow)
  CHECK(nrm2(d_narrow) == 0)
  call upload(narrow, d_narrow)
  CHECK(abs(nrm2(d_narrow) - 5) < 1e-5 .and. all(shape_of(d_narrow) == [3, 1]))
#ifdef MIXED
  call upload(x, d_narrow)
#endif
  call release(d)
  call release(d_u)
  call release(d_outer)
  call release(d_narrow)
  call release(d_wide)
  print '(a)', 'ok'
end program
