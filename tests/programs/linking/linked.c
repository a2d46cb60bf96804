// Calls a library that it is linked with.
#include <stdio.h>
#include <stdlib.h>

int last_value(int count);

int main(int argc, char** argv) { printf("%d\n", last_value(atoi(argv[argc - 1]))); }
