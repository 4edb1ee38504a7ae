! A Fortran host of the model that export_model.py writes. It passes its field without a copy.
program host
  use, intrinsic :: iso_c_binding
  use flow_module
  implicit none
  integer(c_size_t), parameter :: n_cells = 2
  real(c_double) :: field(n_cells, flow_n_values)
  integer(c_int) :: regimes(n_cells), one_by_one(n_cells)
  integer :: i

  field(:, flow_input_x0) = [0.05d0, 0.8d0]
  field(:, flow_input_x1) = [0.01d0, 0.04d0]
  call flow_predict_strided(field, n_cells, 1_c_size_t, n_cells, regimes)
  do concurrent (i = 1:n_cells)
    one_by_one(i) = flow_predict(field(i, :))
  end do
  if (any(regimes < 0 .or. regimes /= one_by_one)) error stop "field has an invalid row"
  do i = 1, n_cells
    print "(a)", flow_label(regimes(i))
  end do
end program
