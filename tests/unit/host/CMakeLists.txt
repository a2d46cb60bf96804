cuvet_concurrent_test(host cuvet_host)
# The tests read their own debug information.
target_compile_options(host_test PRIVATE -g2)
