// Sets of bytes that repeat at fixed strides, as the threads and loops of a kernel access them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace cuvet::analysis {

struct Repeat {
  uint64_t count = 1, stride_bytes = 0;

  uint64_t reach_bytes() const { return (count - 1) * stride_bytes; }
  bool operator==(const Repeat&) const = default;
};

// A run of `width_bytes` at `address`, repeated in rows, and all of those in layers.
struct Pattern {
  uint64_t address = 0, width_bytes = 0;
  Repeat rows, layers;
  uint32_t site = 0;

  uint64_t end() const { return address + width_bytes + rows.reach_bytes() + layers.reach_bytes(); }
  // Its lowest byte in [from, to).
  std::optional<uint64_t> first_in(uint64_t from, uint64_t to) const;
};

struct SharedByte {
  std::optional<uint64_t> byte;
  bool is_decided = true;  // if not, the two have too many runs to rule one out
};
SharedByte find_shared_byte(const Pattern& a, const Pattern& b);

// Gathers what one site accesses, and folds what a loop adds at a steady stride into one pattern.
class PatternFolder {
 public:
  // `repeats` may come in any order, and may overlap.
  void add(uint64_t address, uint64_t width_bytes, std::span<const Repeat> repeats);
  // Appends the patterns until there are `most`. Returns false if some had to be left out.
  bool finish(uint32_t site, size_t most, std::vector<Pattern>& patterns);

 private:
  static constexpr size_t kNestedLoops = 3, kMostClosedShapes = 1024;

  struct Shape {
    uint64_t address = 0, width_bytes = 0;
    std::vector<Repeat> repeats;

    void simplify();
  };
  // `count` equal shapes, each `step_bytes` after the one before.
  struct Series {
    Shape first;
    uint64_t count = 0;
    int64_t step_bytes = 0;

    bool take(const Shape& next);
    Shape close();
  };

  void add_from(size_t level, Shape shape);

  std::array<Series, kNestedLoops> series_;
  std::vector<Shape> closed_;
  bool has_dropped_ = false;
};

}  // namespace cuvet::analysis
