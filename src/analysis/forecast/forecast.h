// Works out, without running a kernel, which bytes a launch of it accesses through one of its pointers.
//
// Most addresses, and the branches on the way to them, follow from the launch's shape and parameters alone. So the
// program slice of the accesses (address_program.h) is run on the host, for whole boxes of threads at once
// (thread_box.h). `if (i < n) out[i] = ...` takes three boxes and a few dozen steps, however large the grid is.
//
// A forecast never holds a byte that the launch does not access. A value from memory is not known, so it leaves out
// what such a value decides, and what is left when the steps run out. It says whether it has left anything out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/dim3.h"
#include "analysis/forecast/address_program.h"
#include "analysis/forecast/pattern.h"

namespace cuvet::analysis {

struct Forecast {
  std::vector<Pattern> patterns;
  uint64_t begin = 0, end = 0;  // their hull
  // A site that surely accesses something through the pointer, at an address that is not known.
  uint32_t unplaced_site = ptx::kNone;
  bool is_complete = true;
};

using VariableAddresses = std::map<uint32_t, uint64_t>;  // by index in the module

struct LaunchInputs {
  Dim3 grid, block;
  std::vector<std::byte> parameters;

  bool operator==(const LaunchInputs&) const = default;
};

// Takes the steps that it has used off `steps_left`.
Forecast run_address_program(const Kernel& kernel, const AddressProgram& program, const LaunchInputs& launch,
                             const VariableAddresses& variables, int64_t& steps_left);

// The forecasts for one kernel. It does no work until one is asked for, and remembers the recent ones.
class Forecaster {
 public:
  // The sites that make one kind of access through one pointer parameter, or to one variable in global memory.
  struct Subject {
    Root root;
    Access access = Access::kNone;
    std::vector<uint32_t> sites;
  };

  // `address_of` gives that of a variable of the module, or 0.
  Forecaster(std::shared_ptr<const Kernel> kernel, const std::function<uint64_t(const ptx::Variable&)>& address_of);

  const std::shared_ptr<const Kernel>& kernel() const { return kernel_; }
  std::span<const Subject> subjects() const { return subjects_; }
  // Whether the kernel has no other accesses to global memory.
  bool has_all_accesses() const { return has_all_accesses_; }
  // The pointer, or the variable's address.
  uint64_t root_of(const Subject& subject, std::span<const std::byte> parameters) const;

  // Not thread-safe.
  std::shared_ptr<const Forecast> forecast(uint32_t subject, const LaunchInputs& launch, int64_t& steps_left);

 private:
  struct Prepared {
    AddressProgram program;
    std::map<std::string, std::shared_ptr<const Forecast>> recent;  // by the inputs that the program reads
  };

  std::shared_ptr<const Kernel> kernel_;
  std::vector<Subject> subjects_;
  VariableAddresses variables_;
  bool has_all_accesses_ = true;
  std::optional<Dependence> dependence_;
  std::map<uint32_t, Prepared> prepared_;  // by subject
};

}  // namespace cuvet::analysis
