cuvet_unit_test(ptx cuvet_ptx)
target_compile_definitions(ptx_test PRIVATE CUVET_SAMPLE_PTX="${PROJECT_SOURCE_DIR}/tests/fuzz/seeds/ptx/everything.ptx")
