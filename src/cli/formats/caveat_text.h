// The summary's words on what went unchecked or was excused. Every id that applied is named, with its count.
#pragma once

#include <string>
#include <vector>

#include "cli/caveats.h"
#include "cli/text.h"

namespace cuvet::cli {

// "[unchecked-kernel, 3 times, at a.cu:6 in main]".
std::string caveat_tag(const std::string& id, uint64_t count, const report::SourceLocation& location);

// The gaps that no suppression accepts: a line for each cause, with those in the user's own code first.
Words open_gap_lines(const std::vector<Caveat>& caveats, bool folds_packages = false);

// All the others on one line. Empty if there are none.
std::string minor_caveats_line(const std::vector<Caveat>& caveats, bool folds_packages = false);

// In such a run the gaps that come with the packages may be folded: they then move from the first list to the second.
bool has_machine_code_of_packages(const std::vector<Caveat>& caveats);

}  // namespace cuvet::cli
