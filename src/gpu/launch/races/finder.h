// Applies a kernel's race plan to each launch, and chooses the form of the kernel that records what is left.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "gpu/launch/context.h"
#include "gpu/rewrite/races/survey.h"
#include "gpu/rewrite/rewrite.h"

namespace cuvet::gpu::races {

// `why` says what keeps some of its races from being found.
void list_race_gap(const analysis::Kernel& kernel, std::string_view why, uint32_t site);
void list_lack_of_memory(const analysis::Kernel& kernel);

// What one launch records.
struct Recording {
  std::shared_ptr<LoadedKernel> form;  // null if it records nothing
  LaunchData data{};                   // without the arenas
  uint64_t blocks = 0;
  uint64_t pages = 0;                                  // of cells for global memory
  uint64_t block_slots = 0, bytes_of_block = 0;        // of cells for shared memory that are not on the chip
  std::vector<std::pair<std::string, uint32_t>> gaps;  // why some races cannot be found, each with a site

  uint64_t times() const { return blocks << data.interval_bits; }
  bool needs_arena() const { return pages != 0 || block_slots != 0; }
  // Writes the form's LaunchData. Without `shadows`, only the cells on the chip are used. Returns whether it differs
  // from what was there.
  bool bind(Context& context, ShadowMemory::Use* shadows, std::byte* bounds) const;
  void list_gaps(const analysis::Kernel& kernel) const;
};

class Finder {
 public:
  // Throws a std::runtime_error if it cannot be made.
  using Loader = std::function<std::shared_ptr<LoadedKernel>(const std::shared_ptr<const Survey>&, const Request&)>;

  Finder(const LoadedKernel& plain, Original& original, Loader load);

  // Never null. `must_be_resident`: all of its blocks, as in a cooperative launch.
  std::shared_ptr<const Recording> recording_for(Context& context, const device::LaunchShape& shape,
                                                 std::span<const std::byte> parameters, bool must_be_resident);

 private:
  struct Form {
    Request request;
    std::shared_ptr<LoadedKernel> loaded;
    std::string failure;
  };

  Recording plan_launch(Context& context, const device::LaunchShape& shape, std::span<const std::byte> parameters,
                        bool must_be_resident);
  void place_shared_cells(const device::LaunchShape& shape, bool must_be_resident, Request& request,
                          Recording& recording) const;
  const Form& form_for(Request& request);

  const std::shared_ptr<const Survey> shared_survey_;
  const Survey& survey_ = *shared_survey_;
  const Loader load_;
  CUfunction original_;
  std::map<analysis::Root, Range> variables_;
  uint64_t static_shared_bytes_ = 0;
  uint64_t multiprocessors_ = 0, shared_of_block_ = 0, shared_of_multiprocessor_ = 0;

  std::mutex mutex_;  // guards what follows
  std::vector<Form> forms_;
  struct Recent {
    device::LaunchShape shape;
    std::vector<std::byte> parameters;
    check::Sequence sequence = check::kNever;
    bool must_be_resident = false;
    std::shared_ptr<const Recording> recording;
  } recent_;
};

}  // namespace cuvet::gpu::races
