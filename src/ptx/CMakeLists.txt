add_library(cuvet_ptx STATIC)
cuvet_sources(cuvet_ptx fmt::fmt PkgConfig::zstd PkgConfig::lz4)
