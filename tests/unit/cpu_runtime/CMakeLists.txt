cuvet_unit_test(cpu_runtime cuvet-cpu)
