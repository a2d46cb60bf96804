add_library(cuvet_host STATIC)
cuvet_sources(cuvet_host cuvet_report PkgConfig::dw fmt::fmt Threads::Threads)
