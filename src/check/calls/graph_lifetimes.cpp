#include "check/calls/graph_lifetimes.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/calls/rules.h"
#include "check/explain/describe.h"
#include "check/explain/operand_wording.h"
#include "check/order/order.h"
#include "report/exemptions.h"

namespace cuvet::check {
namespace {

constexpr const char* kGraphKeepsAddresses =
    "a graph keeps the addresses that it was built with: free the memory after the last launch, or update the graph "
    "with the new pointers";

void report_freed_node_operand(const char* call, const char* action, const AllocationRef& allocation) {
  const auto word = [&] {
    const AddressDescription description = describe(allocation, allocation->base);
    return report::Finding{
        .message = fmt::format("{} runs a graph that {} {} after it was freed", call, action, description.subject),
        .help = kGraphKeepsAddresses,
        .notes = description.notes};
  };
  constexpr report::Kind kKind = report::Kind::kUseAfterFree;
  raise({.kind = kKind, .cause = report::site(kKind, allocation->allocated), .word = word});
}

void report_ended_object(const char* call, const char* action, const CapturedObject& captured) {
  const auto word = [&] {
    const host::Object::Storage storage = captured.object.storage;
    const char* end = storage == host::Object::Storage::kHeap      ? "it was freed"
                      : storage == host::Object::Storage::kMapping ? "it was unmapped"
                                                                   : "its function has returned";
    report::Finding finding{
        .message = fmt::format("{} runs a graph that {} {} after {}", call, action, object_words(captured.object), end),
        .help =
            "a graph keeps the address of host memory, not its contents, and copies at each launch: keep the "
            "buffer until the last launch has finished",
        .notes = origin_notes(captured.object)};
    finding.notes.insert(finding.notes.begin(),
                         {fmt::format("{} put the copy in the graph here", captured.call), captured.stack.location()});
    return finding;
  };
  constexpr report::Kind kKind = report::Kind::kUseAfterFree;
  raise({.kind = kKind, .cause = report::site(kKind, captured.stack.id()), .word = word});
}

AllocationRef add_launch_record(Checker& checker, const Allocation& model, Address base, size_t size_bytes,
                                bool is_merged) {
  auto record = std::make_shared<Allocation>();
  record->base = base;
  record->size_bytes = size_bytes;
  record->red_zone_bytes = record->end() == model.end() ? model.red_zone_bytes : 0;
  record->is_merged = is_merged;
  record->device = model.device;
  record->context = model.context;
  record->allocator = model.allocator;
  record->origin = model.origin;
  record->holder = model.holder;
  record->graph_owned = record->stream_ordered = true;
  return checker.state.allocations.add(std::move(record));
}

// The record that a launch has made for the address, or null.
AllocationRef launch_record_at(const State& state, Address address) {
  AllocationRef record = outermost(state.allocations.find(address));
  return record && record->graph_owned && !record->awaits_launch ? record : nullptr;
}

}  // namespace

void GraphLifetimes::add_use(const State& state, const void* node, const char* action, Address address) {
  AllocationRef allocation = state.allocations.find(address);
  if (allocation && allocation->memory != Memory::kRegistered && (!allocation->released || allocation->graph_owned)) {
    uses_.push_back({node, action, address, std::move(allocation)});
  } else if (state.unseen_code == nullptr) {  // whose nodes would be taken for an earlier capture of that address
    if (std::optional<CapturedObject> object = state.captured_objects.find(address))
      uses_.push_back({node, action, address, nullptr, object});
  }
}

void GraphLifetimes::add_allocation(State& state, Address base, size_t size_bytes) {
  AllocationRef model = outermost(state.allocations.find(base));
  if (!model || !model->graph_owned || !model->holds(base)) return;
  state.initialization.settle_graph_allocation(*model);
  allocations_.push_back({base, std::min(size_bytes, model->end() - base), std::move(model)});
}

void GraphLifetimes::update(const GraphLifetimes& before) {
  disabled_nodes_ = before.disabled_nodes_;
  is_updated_ = true;
}

void GraphLifetimes::forget_uses(const void* node) {
  std::erase_if(uses_, [&](const Use& use) { return use.node == node || is_updated_; });
}

void GraphLifetimes::set_enabled(const void* node, bool is_enabled) {
  std::erase(disabled_nodes_, node);
  if (!is_enabled) disabled_nodes_.push_back(node);
}

AllocationRef GraphLifetimes::freed_allocation_of(const State& state, const Use& use) const {
  AllocationRef allocation = use.allocation;
  if (allocation && allocation->graph_owned) {
    const auto holds_use = [&](const AllocationNode& node) { return node.model->holds(use.address); };
    allocation = std::ranges::any_of(allocations_, holds_use) ? nullptr : launch_record_at(state, use.address);
  }
  return allocation && !allocation->live() ? allocation : nullptr;
}

bool GraphLifetimes::admit_launch(const State& state, const char* call) const {
  return std::ranges::all_of(uses_, [&](const Use& use) {
    const AllocationRef freed = freed_allocation_of(state, use);
    const bool is_gone = freed || (use.object && use.object->lifetime.has_ended());
    if (!is_gone || (is_updated_ ? !disabled_nodes_.empty() : std::ranges::count(disabled_nodes_, use.node) != 0))
      return true;
    if (freed)
      report_freed_node_operand(call, use.action, freed);
    else
      report_ended_object(call, use.action, *use.object);
    return false;
  });
}

bool GraphLifetimes::outlives_launch(const AllocationNode& node) const {
  return std::ranges::count(allocations_, node.base, &AllocationNode::base) > std::ranges::count(frees_, node.base);
}

void GraphLifetimes::begin_launch(Checker& checker) const {
  for (const AllocationNode& node : allocations_) {
    const Allocation& model = *node.model;
    const AllocationRef record = launch_record_at(checker.state, model.base);
    if (record && record->live() && record->size_bytes == model.size_bytes) continue;
    if (record) checker.state.initialization.forget(*record);
    checker.state.initialization.begin(
        *add_launch_record(checker, model, model.base, model.size_bytes, model.is_merged));
  }
  if (has_kernels_ && !frees_.empty()) report::count(report::Exemption::kGraphAllocationOrder);
  const auto is_merged = [](const AllocationNode& node) { return node.model->is_merged; };
  if (std::ranges::any_of(allocations_, is_merged)) report::count(report::Exemption::kGraphAllocationContents);
}

void GraphLifetimes::end_launch(Checker& checker, const char* call, Stream stream) const {
  State& state = checker.state;
  for (const Address base : frees_) {
    const AllocationRef record = launch_record_at(state, base);
    if (!record) continue;
    const std::optional<CapturedFree> free = state.captured_frees.find(base);
    state.allocations.mark_freed(record, free ? free->call : call, free ? free->stack : host::Stack::capture(), stream);
    state.initialization.forget(*record);
    checker.order->forget(*record);
  }
  // Of the allocations that share a record, those that stay get one each. Of several at one address it is not known
  // which is the last, so the largest counts.
  for (const AllocationNode& node : allocations_) {
    const AllocationRef record = launch_record_at(state, node.base);
    const bool has_own_record = record && record->live() && !record->is_merged && record->base == node.base &&
                                record->size_bytes >= node.size_bytes;
    if (has_own_record || !outlives_launch(node)) continue;
    if (record) state.initialization.forget(*record);
    state.initialization.assume_written(*add_launch_record(checker, *node.model, node.base, node.size_bytes, false));
  }
}

void GraphLifetimes::release(State& state) const {
  for (const AllocationNode& node : allocations_)
    if (const AllocationRef record = launch_record_at(state, node.base); record && !record->live() && !record->released)
      state.allocations.mark_released(record);
}

}  // namespace cuvet::check
