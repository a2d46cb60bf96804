// Finds copies to the host, and BLAS routines, that read device memory which nothing has written.
//
// To compute with such bytes is an error. To copy them back is a warning, since the host may ignore them, and a copy
// within the device only carries them along. To copy back what a kernel has computed from them is an error, which
// stands at that kernel's load. The padding of rows and of structs is exempt.
#include "check/calls/rule_initialization.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/calls/rule_doubtful_content.h"
#include "check/calls/rules.h"
#include "check/calls/value_sampling.h"
#include "check/explain/describe.h"
#include "check/explain/kernel_wording.h"
#include "check/explain/operand_wording.h"
#include "report/exemptions.h"
#include "report/settings.h"
#include "report/unchecked.h"

namespace cuvet::check {
namespace {

using report::Exemption;

bool passes_bytes_on(const Call& call) { return call.is_copy || call.only_moves; }

// Padding lies inside an element. Without a declared type, a gap that ends a long range is taken for missing elements.
bool may_be_struct_padding(Span gap, Span range, size_t element_bytes) {
  constexpr size_t kLargestLoneStructBytes = 256;
  if (!could_align_member(gap) || gap.size() >= range.size()) return false;
  if (element_bytes > 1) return gap.size() < element_bytes;
  return gap.end < range.end || range.size() <= kLargestLoneStructBytes;
}

bool are_struct_padding(const Gaps& gaps, size_t element_bytes) {
  constexpr size_t kLongestGapBytes = 15;
  if (gaps.count() == 1) return may_be_struct_padding(gaps.first(), gaps.range(), element_bytes);
  if (element_bytes > 1 && gaps.longest_bytes() >= element_bytes) return false;
  // The same gaps in every element are padding, or a member that the program does not use.
  const size_t period = gaps.period_bytes();
  return gaps.could_all_align_members() ||
         (period != 0 && (element_bytes > 1 ? element_bytes % period == 0 : gaps.longest_bytes() <= kLongestGapBytes));
}

// A short row is more likely a wrong stride, and one element that each row lacks a guard that is off by one.
bool may_be_row_padding(size_t gap_bytes, size_t pitch_bytes, size_t element_bytes) {
  constexpr size_t kShortestRowBytes = 12, kAlignedPitchBytes = 16;
  return pitch_bytes >= gap_bytes + kShortestRowBytes &&
         (gap_bytes != element_bytes || pitch_bytes % kAlignedPitchBytes != 0);
}

bool are_row_padding(const Gaps& gaps, size_t element_bytes) {
  return gaps.count() > 1 && gaps.first().begin != gaps.range().begin &&
         may_be_row_padding(gaps.first().size(), gaps.period_bytes(1), element_bytes);
}

// Gaps at even steps through a flat range are the padding of rows that were written one by one.
bool are_gaps_between_rows(const Target& target, const ContentMatch& match) {
  return target.allocation->pitch_bytes == 0 && target.operand->footprint.contiguous() &&
         may_be_row_padding(match.span.size(), match.period_bytes, 0) &&
         match.span.begin != target.address - target.allocation->base;
}

// Whether the call computes with the target's bytes or hands them to the host.
bool uses_values(const Evidence& evidence, const Target& target) {
  const Operand& operand = *target.operand;
  if (!target.allocation || !operand.reads() || operand.scratch) return false;
  if (!evidence.call().is_copy) return true;
  const Target* destination = evidence.counterpart(target);
  return destination && destination->where != Target::Where::kUnseenDevice &&
         (!destination->allocation || destination->allocation->host_accessible());
}

// The unwritten bytes that a call reads, if they are not padding.
std::optional<ContentMatch> find_unwritten(const Evidence& evidence, const Target& target) {
  const bool is_copy = passes_bytes_on(evidence.call());
  const Footprint& footprint = target.operand->footprint;
  // A matrix has no padding inside it. A copy or a vector may run over that of a matrix, as when all of it is scaled.
  const bool may_cover_padding = is_copy || footprint.form != Footprint::Form::kMatrix;
  const Span range = target.placed().hull();
  const size_t element_bytes = is_copy ? declared_element_bytes(target) : 0;
  bool met_row_padding = false, met_struct_padding = false;
  std::optional<ContentMatch> match =
      evidence.state.initialization.find(target.placed(), [&](const Content& content, Span gap) {
        if (content.state == Content::State::kWritten) return false;
        if (!may_cover_padding) return true;
        if (content.state == Content::State::kSkipped || is_within_pitch_padding(*target.allocation, gap)) {
          met_row_padding = met_row_padding || report::exempt(Exemption::kRowPadding);
          return !met_row_padding;
        }
        if (!is_copy ||
            !(may_be_struct_padding(gap, range, element_bytes) || (met_struct_padding && could_align_member(gap))))
          return true;
        met_struct_padding = met_struct_padding || report::exempt(Exemption::kStructPadding);
        return !met_struct_padding;
      });
  if (match && may_cover_padding && are_gaps_between_rows(target, *match) && report::exempt(Exemption::kRowPadding))
    return std::nullopt;
  return match;
}

bool is_padding_left_by_kernels(const CallRead& read) {
  const bool ends_with_thread_block =
      read.gaps.count() == 1 && read.writer && read.gaps.first().begin % read.writer->shape.block.count() == 0;
  if (!ends_with_thread_block && are_struct_padding(read.gaps, read.element_bytes))
    return report::exempt(Exemption::kStructPadding);
  return are_row_padding(read.gaps, read.element_bytes) && report::exempt(Exemption::kRowPadding);
}

// A computed result is padding only if it was computed from the padding of rows, and lies in that of rows again.
bool is_tainted_padding(const CallRead& read, size_t offset, device::Taint taint, const TaintOrigin& origin) {
  const bool is_in_rows = read.allocation->is_pitch_padding(offset) || are_row_padding(read.gaps, 0);
  if (is_in_rows && (origin.is_row_padding || taint.handling() == analysis::Handling::kCopied))
    return report::exempt(Exemption::kRowPadding);
  // Bit fields are shifted and masked along with the padding beside them.
  const bool may_be_padding = taint.handling() == analysis::Handling::kCopied ||
                              (taint.handling() == analysis::Handling::kRearranged && read.gaps.count() > 1);
  return may_be_padding && read.gaps.count() != 0 && are_struct_padding(read.gaps, read.element_bytes) &&
         report::exempt(Exemption::kStructPadding);
}

// A factor in device memory is not read, since that would wait for the stream.
bool may_be_multiplied_by_zero(const Evidence& evidence, const Operand& operand) {
  return operand.factor != 0 &&
         (evidence.state.allocations.find(operand.factor) || is_multiplied_by_zero(evidence, operand));
}

// Returns whether any was a mistake.
bool judge_taints(const State& state, const CallRead& read) {
  bool found = false;
  for (const auto& [offset, taint] : read.taints) {
    const std::shared_ptr<const TaintOrigin> origin = state.taint_origins.find(taint.origin);
    if (is_tainted_padding(read, offset, taint, *origin) || may_be_written_unseen(state, "calls")) continue;
    const bool is_only_copied = read.is_copy && taint.handling() == analysis::Handling::kCopied;
    const std::string subject =
        describe(read.allocation, read.allocation->base + offset, read.allocation->allocated).subject;
    origin->report(is_only_copied ? report::Severity::kWarning : report::Severity::kError,
                   {fmt::format("the result, at offset {} of {}, is {} here, by {}", offset, subject,
                                read.is_copy ? "copied to the host" : "used", read.call),
                    read.stack.location()});
    found = true;
  }
  return found;
}

// Explains an allocation's unwritten tail, if the grid size was n / blockDim.
std::string rounded_down_help(const ShortLaunch& writer, const Allocation& allocation) {
  const uint64_t per_block = writer.shape.block.count(), threads = writer.shape.grid.count() * per_block;
  const uint64_t element_bytes = writer.written_bytes / threads;
  if (writer.written_bytes % threads != 0 || element_bytes == 0 || allocation.size_bytes % element_bytes != 0)
    return {};
  const uint64_t elements = allocation.size_bytes / element_bytes;
  if (elements - threads >= per_block) return {};
  return fmt::format(
      "the grid of {} is {} / {} rounded down, so its {} threads leave the last {} of {} elements unwritten: round up, "
      "with (n + {}) / {}, and guard the kernel with `if (i < n)`",
      kernel_words(*writer.kernel), elements, per_block, threads, elements - threads, elements, per_block - 1,
      per_block);
}

// What the shape of the call and of the gap suggest, or nothing.
std::string help_from_call(const Evidence& evidence, const Target& target, const ContentMatch& match) {
  if (match.content.state == Content::State::kSkipped)
    return "an earlier call wrote around these bytes: it filled only one triangle, a smaller submatrix, or used "
           "another "
           "leading dimension";
  const Span gap = match.span;
  const Allocation& allocation = *target.allocation;
  const Operand& operand = *target.operand;
  const Target* other = evidence.counterpart(target);
  size_t element_bytes = declared_element_bytes(target);
  if (element_bytes <= 1 && other) element_bytes = declared_element_bytes(*other);
  const size_t written = allocation.pitch_bytes != 0 ? gap.begin % allocation.pitch_bytes : gap.begin;
  const size_t whole = allocation.pitch_bytes != 0 ? allocation.width_bytes : allocation.size_bytes;
  const bool by_count =
      element_bytes > 1 ? written * element_bytes == whole : written * 4 == whole || written * 8 == whole;
  if (by_count)
    return fmt::format(
        "only the first {} of {} bytes{} were written: the copy or fill before was given a count of "
        "elements, where it takes bytes",
        written, whole, allocation.pitch_bytes != 0 ? " of the row" : "");
  if (written == sizeof(void*) && gap.end >= whole)
    return "only the first 8 bytes were written, the `sizeof` a pointer: check the size of the copy or fill before";
  if (written * 2 == whole && element_bytes == sizeof(double))
    return "only the first half was written: the copy or fill before may have taken the size of a 4-byte type";
  if (operand.access == Access::kUpdate && operand.footprint.form != Footprint::Form::kBytes)
    return fmt::format(
        "the call adds to what {} holds: pass a beta of 0 if it takes one, or clear the buffer first with "
        "cudaMemset",
        parameter_words(target));
  return {};
}

void explain_destroyed(report::Finding& finding, const char* destroyer, host::Stack stack) {
  const report::Note note{fmt::format("{} was given it as input here, and left it unwritten", destroyer),
                          stack.location()};
  if (std::ranges::count(finding.notes, note) == 0) finding.notes.push_back(note);
  finding.help = fmt::format("{} destroys its input: give it a copy, or fill the buffer again", destroyer);
}

// `total_bytes` is 0 if the unwritten bytes were not counted.
report::Finding word_unwritten(const State& state, const CallRead& read, size_t offset, size_t total_bytes,
                               std::string_view parameter) {
  const Allocation& allocation = *read.allocation;
  // The allocation may have been freed since the call.
  const AddressDescription description = describe(read.allocation, allocation.base + offset, allocation.allocated);
  report::Finding finding{
      .kind = report::Kind::kUninitializedRead,
      .severity = read.is_copy ? report::Severity::kWarning : report::Severity::kError,
      .message = fmt::format("{} {} {} of {} that nothing has written", read.call, read.is_copy ? "copies" : "reads",
                             total_bytes != 0 ? size_words(total_bytes) : "bytes", description.subject),
      .notes = description.notes,
      .label = fmt::format("{} is uninitialized from offset {}", parameter, offset)};
  explain_unwritten(finding, state, allocation, offset, read.writer, read.gaps.count() > 1);
  return finding;
}

report::Finding word_unwritten_operand(const Evidence& evidence, const Target& target, const ContentMatch& match) {
  const Call& call = evidence.call();
  const CallRead read{.allocation = target.allocation, .call = call.name, .is_copy = passes_bytes_on(call)};
  report::Finding finding =
      word_unwritten(evidence.state, read, match.span.begin, match.total_bytes, parameter_words(target));
  if (const char* destroyer = match.content.writer) {
    finding.message = fmt::format("{} {} {}, which {} has overwritten with intermediate results", call.name,
                                  call.is_copy ? "copies" : "reads", object_words(target), destroyer);
    explain_destroyed(finding, destroyer, match.content.origin.stack);
    return finding;
  }
  // Eight bytes are more often the size of a pointer than a count.
  const std::optional<CountedWrite> counted = evidence.state.initialization.counted_write(*target.allocation);
  if (counted && counted->ignores_pitch) return finding;
  if (counted && counted->size_bytes == match.span.begin && match.span.begin != sizeof(void*)) return finding;
  if (std::string help = help_from_call(evidence, target, match); !help.empty()) finding.help = std::move(help);
  return finding;
}

}  // namespace

bool is_row_padding(const Allocation& allocation, size_t offset, const std::optional<ShortLaunch>& writer) {
  if (allocation.pitch_bytes != 0) return allocation.is_pitch_padding(offset);
  return writer && writer->pitch_bytes != 0 && offset % writer->pitch_bytes >= writer->written_bytes;
}

bool may_be_written_unseen(const State& state, std::string_view readers) {
  const char* library = state.unseen_code;
  if (library)
    report::unchecked(report::Omission::kUnseenWrites,
                      fmt::format("whether device memory is written before {} read it", readers),
                      fmt::format("{} may write it unseen", library));
  return library != nullptr;
}

void explain_unwritten(report::Finding& finding, const State& state, const Allocation& allocation, size_t offset,
                       const std::optional<ShortLaunch>& writer, bool has_several_gaps) {
  const std::optional<CountedWrite> counted = state.initialization.counted_write(allocation);
  if (counted && counted->size_bytes == 0) {
    explain_destroyed(finding, counted->call, counted->stack);
  } else if (counted && offset >= counted->size_bytes && counted->ignores_pitch) {
    explain_flat_write(finding, allocation, *counted);
  } else if (counted && offset >= counted->size_bytes) {
    const size_t count = counted->size_bytes;
    finding.notes.push_back(
        {fmt::format("{} wrote only the first {} of its {} bytes here", counted->call, count, allocation.size_bytes),
         counted->stack.location()});
    finding.help = fmt::format("{0} is the count of elements, but {1} takes bytes: pass {0} * {2} = {3}", count,
                               counted->call, allocation.size_bytes / count, allocation.size_bytes);
  } else if (writer && offset >= writer->written_bytes) {
    finding.notes.push_back(
        {fmt::format("{} was launched here, with {}, and {} offset {}", kernel_words(*writer->kernel),
                     shape_words(writer->shape),
                     has_several_gaps ? "left gaps in it, the first at" : "wrote it only up to", writer->written_bytes),
         writer->stack.location()});
    finding.help = rounded_down_help(*writer, allocation);
    if (finding.help.empty())
      finding.help = "check that this launch's grid and the kernel's guards cover every element";
  } else if (allocation.memory == Memory::kManaged && !writer) {
    finding.help = "cudaMallocManaged does not clear its memory, though it often happens to be zero: write it first";
  } else {
    finding.help =
        "new device memory holds arbitrary bytes: write it first with a copy, cudaMemset or a kernel, or check that "
        "this is the part that was filled";
  }
}

std::optional<Verdict> check_initialization(const Evidence& evidence, const Target& target) {
  if (evidence.call().deferred || evidence.call().starts_later || !uses_values(evidence, target) ||
      report::settings().checks != report::Checks::kAll ||
      evidence.state.blame.explains(*target.allocation, report::Kind::kUninitializedRead))
    return std::nullopt;
  const std::optional<ContentMatch> match = find_unwritten(evidence, target);
  if (!match || may_be_written_unseen(evidence.state, "calls") || is_multiplied_by_zero(evidence, *target.operand))
    return std::nullopt;
  return Verdict{.kind = report::Kind::kUninitializedRead,
                 .target = &target,
                 .word = [&evidence, &target, match] { return word_unwritten_operand(evidence, target, *match); },
                 // A table of pointers that was never written would crash the device.
                 .refuses = target.operand->element == Element::kPointer};
}

void judge_reads_after_kernels(const Inspection& inspection, State& state, BackEnd& back_end) {
  if (inspection.reported) return;
  const Evidence evidence{inspection, state, back_end};
  for (const Target& target : inspection.targets) {
    const Operand& operand = *target.operand;
    if (report::settings().checks != report::Checks::kAll || !uses_values(evidence, target)) continue;
    const bool is_deferred = inspection.call.deferred;
    const bool wants_gaps = !is_deferred && operand.factor == 0 && operand.footprint.contiguous() &&
                            target.allocation->pitch_bytes == 0 &&
                            state.initialization.depends_on_kernels(*target.allocation);
    const bool wants_taints = is_deferred ? inspection.call.is_copy && target.allocation->memory == Memory::kDevice
                                          : state.initialization.may_be_tainted(*target.allocation);
    if (!wants_gaps && (!wants_taints || may_be_multiplied_by_zero(evidence, operand))) continue;
    CallRead read{.allocation = target.allocation,
                  .offset = target.placed().offset,
                  .footprint = operand.footprint,
                  .call = inspection.call.name,
                  .parameter = operand.name,
                  .is_copy = passes_bytes_on(inspection.call),
                  .wants_gaps = wants_gaps,
                  .element_bytes = declared_element_bytes(target),
                  .stack = host::Stack::capture(),
                  .stream = inspection.call.stream};
    if (is_deferred)
      state.initialization.ask_repeatedly(std::move(read));
    else
      judge_answered_reads(state, state.initialization.ask(std::move(read)));
  }
}

void judge_answered_reads(State& state, std::span<const CallRead> reads) {
  for (const CallRead& read : reads) {
    if (judge_taints(state, read) || !read.wants_gaps) continue;
    const report::Site key = report::site(report::Kind::kUninitializedRead, read.stack.id());
    if (is_padding_left_by_kernels(read) || report::repeat(key) ||
        state.blame.explains(*read.allocation, report::Kind::kUninitializedRead) ||
        may_be_written_unseen(state, "calls"))
      continue;
    report::Finding finding = word_unwritten(state, read, read.gaps.first().begin, read.gaps.total_bytes(),
                                             fmt::format("`{}`", read.parameter));
    finding.location = read.stack.location();
    finding.stack = read.stack.frames();
    if (!read.is_copy) state.blame.record(*read.allocation, finding.kind);
    report::add(key, finding);
  }
}

}  // namespace cuvet::check
