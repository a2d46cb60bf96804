#include "analysis/forecast/pattern.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace cuvet::analysis {
namespace {

constexpr uint64_t kMostRunsTried = 1 << 12;

// The first of the repeats of [address, address + width_bytes) that ends after `from`; it may be past the last.
uint64_t first_repeat_after(uint64_t address, uint64_t width_bytes, const Repeat& repeat, uint64_t from) {
  if (from < address + width_bytes) return 0;
  return repeat.count == 1 ? 1 : (from - address - width_bytes) / repeat.stride_bytes + 1;
}

// Whether the two keep to different bytes of each stretch of `period_bytes`, as interleaved elements and columns do.
bool keep_to_own_columns(const Pattern& a, const Pattern& b, uint64_t period_bytes) {
  if (period_bytes == 0) return false;
  const auto width_of = [&](const Pattern& pattern) {
    uint64_t width_bytes = pattern.width_bytes;
    for (const Repeat& repeat : {pattern.rows, pattern.layers})
      if (repeat.stride_bytes % period_bytes != 0) width_bytes += repeat.reach_bytes();
    return width_bytes;
  };
  const uint64_t distance = (b.address % period_bytes + period_bytes - a.address % period_bytes) % period_bytes;
  return width_of(a) <= distance && distance + width_of(b) <= period_bytes;
}

}  // namespace

std::optional<uint64_t> Pattern::first_in(uint64_t from, uint64_t to) const {
  std::optional<uint64_t> lowest;
  for (uint64_t layer = first_repeat_after(address, width_bytes + rows.reach_bytes(), layers, from);
       layer < layers.count && address + layer * layers.stride_bytes < lowest.value_or(to) && lowest != from; ++layer) {
    const uint64_t start = address + layer * layers.stride_bytes;
    const uint64_t row = first_repeat_after(start, width_bytes, rows, from);
    const uint64_t byte = std::max(from, start + row * rows.stride_bytes);
    if (byte < lowest.value_or(to)) lowest = byte;
  }
  return lowest;
}

// Each leaps to the other's next byte, until they meet.
SharedByte find_shared_byte(const Pattern& a, const Pattern& b) {
  const uint64_t end = std::min(a.end(), b.end());
  std::optional<uint64_t> byte = std::max(a.address, b.address);
  if (*byte >= end) return {};
  const uint64_t row_period = std::gcd(a.rows.stride_bytes, b.rows.stride_bytes);
  const uint64_t layer_period = std::gcd(a.layers.stride_bytes, b.layers.stride_bytes);
  for (const uint64_t period : {std::gcd(row_period, layer_period), row_period, layer_period})
    if (keep_to_own_columns(a, b, period)) return {};
  for (uint64_t tried = 0; tried < kMostRunsTried; ++tried) {
    const std::optional<uint64_t> of_a = a.first_in(*byte, end);
    byte = of_a ? b.first_in(*of_a, end) : std::nullopt;
    if (!byte || byte == of_a) return {byte};
  }
  return {.is_decided = false};
}

// A repeat that leaves no gap widens the run, and one that carries on a finer one lengthens that.
void PatternFolder::Shape::simplify() {
  std::ranges::sort(repeats, {}, &Repeat::stride_bytes);
  size_t kept = 0;
  for (const Repeat repeat : repeats) {
    if (repeat.count == 1) continue;
    if (repeat.stride_bytes <= width_bytes) {
      width_bytes += repeat.reach_bytes();
      continue;
    }
    const auto finer = std::span(repeats).first(kept);
    const auto carried_on = std::ranges::find_if(finer, [&](const Repeat& other) {
      return repeat.stride_bytes % other.stride_bytes == 0 && repeat.stride_bytes / other.stride_bytes <= other.count;
    });
    if (carried_on == finer.end())
      repeats[kept++] = repeat;
    else
      carried_on->count += repeat.reach_bytes() / carried_on->stride_bytes;
  }
  repeats.resize(kept);
}

bool PatternFolder::Series::take(const Shape& next) {
  if (next.width_bytes != first.width_bytes || next.repeats != first.repeats) return false;
  if (count == 1) step_bytes = static_cast<int64_t>(next.address - first.address);
  if (next.address != first.address + count * step_bytes) return false;
  ++count;
  return true;
}

PatternFolder::Shape PatternFolder::Series::close() {
  Shape shape = std::move(first);
  const Repeat repeat{std::exchange(count, 0), static_cast<uint64_t>(std::abs(step_bytes))};
  if (step_bytes < 0) shape.address -= repeat.reach_bytes();
  shape.repeats.push_back(repeat);
  shape.simplify();
  return shape;
}

void PatternFolder::add(uint64_t address, uint64_t width_bytes, std::span<const Repeat> repeats) {
  Shape shape{address, width_bytes, {repeats.begin(), repeats.end()}};
  shape.simplify();
  add_from(0, std::move(shape));
}

void PatternFolder::add_from(size_t level, Shape shape) {
  for (Series& series : std::span(series_).subspan(level)) {
    if (series.count != 0 && series.take(shape)) return;
    std::optional<Shape> closed;
    if (series.count != 0) closed = series.close();
    series = {std::move(shape), 1};
    if (!closed) return;
    shape = std::move(*closed);
  }
  if (closed_.size() < kMostClosedShapes)
    closed_.push_back(std::move(shape));
  else
    has_dropped_ = true;
}

bool PatternFolder::finish(uint32_t site, size_t most, std::vector<Pattern>& patterns) {
  for (size_t level = 0; level < series_.size(); ++level)
    if (series_[level].count != 0) add_from(level + 1, series_[level].close());
  for (Shape& shape : closed_) {
    // The two longest repeats stay, and the others are spelled out.
    std::vector<Repeat>& repeats = shape.repeats;
    std::ranges::sort(repeats, std::greater(), &Repeat::count);
    repeats.resize(std::max<size_t>(repeats.size(), 2));
    if (repeats[1].count > 1 && repeats[1].stride_bytes < repeats[0].stride_bytes) std::swap(repeats[0], repeats[1]);
    for (uint64_t copy = 0;; ++copy) {
      uint64_t address = shape.address, rest = copy;
      for (const Repeat& repeat : std::span(repeats).subspan(2)) {
        address += rest % repeat.count * repeat.stride_bytes;
        rest /= repeat.count;
      }
      if (rest != 0) break;
      if (patterns.size() >= most) return false;
      patterns.push_back({address, shape.width_bytes, repeats[0], repeats[1], site});
    }
  }
  return !has_dropped_;
}

}  // namespace cuvet::analysis
