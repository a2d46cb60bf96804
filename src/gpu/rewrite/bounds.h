// Writes the code that tests accesses against the bounds of their roots: quickly for many, or exactly for one.
#pragma once

#include <map>
#include <span>

#include "analysis/address_forms.h"
#include "analysis/effects.h"
#include "gpu/rewrite/code_writer.h"
#include "gpu/rewrite/proofs.h"

namespace cuvet::gpu {

// One address operand that needs a test.
struct GuardedAccess {
  enum class Against : uint8_t {
    kFixed,      // any of `roots`; with `root_holder`, the one whose value that has
    kCached,     // the bounds that the slow path last gave for this family of pointers
    kAllShared,  // the block's shared memory as a whole
  };
  const ptx::Instruction* instruction = nullptr;
  analysis::MemoryEffect effect;
  uint32_t site = 0;
  Against against = Against::kFixed;
  std::vector<analysis::Root> roots;
  bool strayed = false;  // it may leave its roots
  uint32_t root_holder = ptx::kNone;
  uint32_t family = 0;
  analysis::AddressForm form;
  uint32_t size_bytes = 0;  // at most; 0 if the instruction's operands alone say
  bool is_aligned = false;

  // The registers that its quick test reads.
  std::vector<uint32_t> tested() const;
};

class BoundsTester {
 public:
  explicit BoundsTester(CodeWriter& writer);

  // Of the function's instruction at `position`. Those that are surely in bounds are left out.
  std::vector<GuardedAccess> accesses_of(uint32_t position);

  // A predicate that is true if all of them are surely fine.
  ptx::Operand test_quickly(std::span<const GuardedAccess* const> accesses);
  // Fills the caches that they use. Returns false if they use none.
  bool refill_caches(std::span<const GuardedAccess* const> accesses);
  // Words in which bit i says that access i may go ahead. If it may not, its guard is false or it has been reported.
  std::vector<ptx::Operand> judge(std::span<const GuardedAccess* const> accesses);
  // The same for all accesses, good or bad, by a call for each group and without a branch. None is made if `exempt`.
  std::vector<ptx::Operand> test_out_of_line(std::span<const GuardedAccess* const> accesses,
                                             const std::optional<ptx::Operand>& exempt);
  // An address that is safe to read in the place of a refused one in shared memory.
  ptx::Operand safe_address(const GuardedAccess& access, ptx::Type type);

  void clear_caches();

  const analysis::DefUse& def_use() const { return forms_.def_use(); }

 private:
  // Accesses that one test covers: they differ only in their offsets.
  struct Group {
    const GuardedAccess* widest = nullptr;  // has the strictest alignment
    int64_t first_byte = 0, end_byte = 0;
    bool is_aligned = true, can_be_aligned = true;
    std::vector<uint32_t> members;  // among the accesses that were grouped
  };
  struct Limits {
    ptx::Operand base, size_bytes;
  };

  const ptx::Variable& variable_of(const analysis::Root& root) const;
  uint32_t parameter_of(const analysis::Root& root) const;
  uint32_t family_of(uint32_t holder);
  bool choose_bounds(GuardedAccess& access, const analysis::Site& site);
  bool is_surely_inside(const GuardedAccess& access, uint32_t position);

  ptx::Operand to_generic(const ptx::Operand& address, ptx::Space space);
  ptx::Operand root_value(const analysis::Root& root);
  Limits limits_of(const analysis::Root& root, ptx::Space space, ptx::Type type);
  Limits limits_of_all_shared(const ptx::Operand& address, ptx::Type type);
  Limits& cache_of(const GuardedAccess& access);
  ptx::Operand size_of(const GuardedAccess& access);

  static std::vector<Group> group(std::span<const GuardedAccess* const> accesses, size_t word_bits);
  ptx::Operand address_of(const GuardedAccess& access, const analysis::Root& root);
  ptx::Type type_of(const ptx::Operand& value) const;
  ptx::Operand add_probe(const Group& group, std::span<const GuardedAccess* const> accesses, const analysis::Root& root,
                         bool narrow);
  struct ProbeArguments {
    ptx::Operand probe, address, root, size_bytes;
  };
  ProbeArguments arguments_of(const Group& group, std::span<const GuardedAccess* const> accesses);
  ptx::Operand judge_group(const Group& group, std::span<const GuardedAccess* const> accesses);

  void require(ptx::Operand& all, std::string_view comparison, const ptx::Operand& left, const ptx::Operand& right);
  void require_inside(ptx::Operand& all, const Group& group, const ptx::Operand& address, const Limits& limits);
  bool require_interval(ptx::Operand& all, const Group& group, const analysis::Root& root);
  void require_in_root(ptx::Operand& all, const Group& group, const analysis::Root& root);
  void require_in_any_root(ptx::Operand& all, const Group& group);
  void require_aligned(ptx::Operand& all, const Group& group);
  void require_in_bounds(ptx::Operand& all, const Group& group);
  ptx::Operand low_bits_of(const Group& group);
  std::optional<ptx::Operand> moves_nothing(const Group& group);

  CodeWriter& writer_;
  const analysis::Kernel& kernel_;
  ptx::Function& function_;
  const analysis::AddressForms forms_;
  Proofs proofs_;
  std::vector<uint32_t> families_;     // by register, as a union-find forest
  std::map<uint32_t, Limits> caches_;  // by family
  ptx::Operand cache_slot_;            // local memory, where the slow path leaves new bounds
};

}  // namespace cuvet::gpu
