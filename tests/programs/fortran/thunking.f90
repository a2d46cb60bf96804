! thunking SCENARIO [fixed]: one mistake with the thunking form of the binding, or its correct twin.
program thunking
  implicit none
  real(4) :: a(3, 4), x(4), short(2), y(3)
  real(8) :: wide(4)
  character(40) :: scenario
  logical :: fixed
  integer :: i

  call get_command_argument(1, scenario)
  fixed = command_argument_count() > 1
  a = reshape([(real(i), i = 1, 12)], [3, 4])
  x = 1
  wide = 1
  if (scenario == 'short-output') call cublas_sgemv('N', 3, 4, 1.0, a, 3, x, 1, 0.0, short, 1) ! @short-output
  if (scenario == 'leading-dimension') call cublas_sgemv('N', 3, 4, 1.0, a, 4, x, 1, 0.0, y, 1) ! @leading-dimension
  if (scenario == 'precision') call scale_as_single(wide)
  if (fixed) then
    ! The rows are interleaved in memory: writing one back must leave the other alone.
    call cublas_sswap(4, a(1, 1), 3, a(3, 1), 3)
    call cublas_sgemv('N', 3, 4, 1.0, a, 3, x, 1, 0.0, y, -1)
    call cublas_dscal(4, 2d0, wide, 1)
    if (any(y /= [22, 26, 30]) .or. any(wide /= 2)) error stop 'wrong result'
  end if
  print '(a)', 'ok'

contains

  subroutine scale_as_single(values)
    real(8) :: values(4)
    call cublas_sscal(4, 2.0, values, 1) ! @precision
  end subroutine
end program
