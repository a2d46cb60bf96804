cuvet_unit_test(check cuvet_check)
