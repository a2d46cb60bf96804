// While an entry point runs, the program's frames above it stay as they are. So the walk out of cuvet's own frames, and
// the captured stack, are made once for each call however many rules ask.
#pragma once

namespace cuvet::host {

// True as an entry point begins; false as it ends, or hands the thread to the program's code.
void reuse_walks(bool reuse);

}  // namespace cuvet::host
