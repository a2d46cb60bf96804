// The launcher's entry point.
#include "cli/commands.h"

int main(int argc, char** argv) { return cuvet::cli::run_command({argv + 1, argv + argc}); }
