#include "cli/formats/caveat_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <span>

#include "cli/formats/text_report.h"
#include "report/exemptions.h"
#include "report/owners.h"

namespace cuvet::cli {
namespace {

constexpr size_t kMaxGapLines = 10;
constexpr size_t kMaxThingsNamed = 3;

enum class Whose : uint8_t { kUsers, kUnknown, kLibrary };

Whose whose(const Caveat& caveat) {
  const report::SourceLocation& place = caveat.location;
  using enum report::Exemption;
  for (const report::Exemption of_library : {kCubUnusedSlots, kCubLookBack, kLibraryLeak})
    if (caveat.id == report::info(of_library).id) return Whose::kLibrary;
  if (place.has_line()) return report::owner_of(place, {}) == report::Owner::kUser ? Whose::kUsers : Whose::kLibrary;
  return place.module.find(".so") == place.module.npos ? Whose::kUnknown : Whose::kLibrary;
}

// What every run of a framework such as PyTorch has: its kernels, the libraries and functions that it brings, and what
// is assumed of those.
bool comes_with_packages(const Caveat& caveat) {
  using enum report::Omission;
  return caveat.why == report::kMachineCodeOfPackage || caveat.is(kLibrary) || caveat.what.empty() ||
         (caveat.is(kFunction) && !caveat.location.known());
}

struct CaveatGroup {
  const Caveat* first;
  Words things;
  uint64_t count = 0;
};

// The user's own come first, both among the groups and within each.
std::vector<CaveatGroup> grouped(std::span<const Caveat> caveats, const auto& selects, bool by_cause) {
  std::vector<const Caveat*> selected;
  for (const Caveat& caveat : caveats)
    if (selects(caveat)) selected.push_back(&caveat);
  std::ranges::stable_sort(selected, {}, [](const Caveat* caveat) { return whose(*caveat); });
  std::vector<CaveatGroup> groups;
  std::map<std::string, size_t> positions;
  for (const Caveat* caveat : selected) {
    const auto [position, is_new] =
        positions.try_emplace(caveat->id + '\n' + (by_cause ? caveat->why : ""), groups.size());
    if (is_new) groups.push_back({caveat});
    CaveatGroup& group = groups[position->second];
    group.count += caveat->count;
    if (!caveat->what.empty() && std::ranges::count(group.things, caveat->what) == 0)
      group.things.push_back(caveat->what);
  }
  return groups;
}

// "row-padding (3), stack-buffer-bounds (1)".
std::string ids_with_counts(std::span<const CaveatGroup> groups) {
  Words parts;
  for (const CaveatGroup& group : groups) parts.push_back(fmt::format("{} ({})", group.first->id, group.count));
  return join(parts, ", ");
}

std::string gap_line(CaveatGroup group) {
  const size_t unnamed = group.things.size() - std::min(group.things.size(), kMaxThingsNamed);
  group.things.resize(group.things.size() - unnamed);
  std::string subject = join(group.things, ", ");
  if (unnamed > 0) subject += fmt::format(" and {} more", unnamed);
  return fmt::format("{}{}{} {}", subject, subject.empty() ? "" : ": ", group.first->why,
                     caveat_tag(group.first->id, group.count, group.first->location));
}

}  // namespace

std::string caveat_tag(const std::string& id, uint64_t count, const report::SourceLocation& location) {
  return fmt::format("[{}, {}{}]", id, counted(count, "time"),
                     location.known() ? ", at " + describe_place(location) : "");
}

bool has_machine_code_of_packages(const std::vector<Caveat>& caveats) {
  return std::ranges::any_of(caveats, [](const Caveat& caveat) {
    return caveat.is_open_gap() && caveat.why == report::kMachineCodeOfPackage;
  });
}

Words open_gap_lines(const std::vector<Caveat>& caveats, bool folds_packages) {
  const auto is_open = [&](const Caveat& caveat) {
    return caveat.is_open_gap() && (!folds_packages || !comes_with_packages(caveat));
  };
  const std::vector<CaveatGroup> groups = grouped(caveats, is_open, true);
  Words lines;
  for (size_t at = 0; at < std::min(groups.size(), kMaxGapLines); ++at) lines.push_back(gap_line(groups[at]));
  if (groups.size() > kMaxGapLines)
    lines.push_back(fmt::format("and {} more, which --json lists; in all: {}", groups.size() - kMaxGapLines,
                                ids_with_counts(grouped(caveats, is_open, false))));
  return lines;
}

std::string minor_caveats_line(const std::vector<Caveat>& caveats, bool folds_packages) {
  Words parts;
  const auto add = [&](std::string_view heading, const auto& selects) {
    if (const std::vector<CaveatGroup> groups = grouped(caveats, selects, false); !groups.empty())
      parts.push_back(fmt::format("{}: {}", heading, ids_with_counts(groups)));
  };
  if (std::ranges::count(caveats, info(report::Exemption::kGpuKernelHazards).id, &Caveat::id) > 0)
    parts.emplace_back(
        "races, barriers and uninitialized reads inside kernels were not checked on the GPU; --device cpu checks them");
  if (folds_packages)
    add("unchecked", [](const Caveat& caveat) { return caveat.is_open_gap() && comes_with_packages(caveat); });
  add("checked in part", [](const Caveat& caveat) { return caveat.effect == report::Effect::kPartial; });
  add("excused", [](const Caveat& caveat) { return caveat.effect == report::Effect::kIdiom; });
  add("accepted as unchecked", [](const Caveat& caveat) { return is_real_gap(caveat.effect) && caveat.accepted; });
  return parts.empty() ? "" : join(parts, "; ") + "; see cuvet explain ID";
}

}  // namespace cuvet::cli
