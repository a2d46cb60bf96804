add_library(cuvet_report STATIC)
cuvet_sources(cuvet_report Threads::Threads)
