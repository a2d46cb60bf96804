#include "host/python/tensors.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <future>
#include <memory>
#include <sstream>
#include <system_error>
#include <thread>
#include <utility>

#include "base/hash.h"
#include "host/process.h"
#include "host/python/frames.h"
#include "host/python/interpreter.h"
#include "host/unwind.h"
#include "host/word_map.h"

namespace cuvet::host::python {
namespace {

constexpr size_t kMostShapes = 100'000, kAnswerBytes = 1024;
constexpr std::chrono::seconds kLongestSearch{2};

[[gnu::tls_model("initial-exec")]] constinit thread_local const NewTensor::Layout* new_tensor = nullptr;
constinit WordMap<const TensorShape> known_shapes;
constinit size_t shape_count = 0;
constinit std::atomic<TensorSearch*> tensor_search = nullptr;
constinit std::atomic<bool> is_searching = false;

struct GilFunctions {
  int (*holds_gil)() = function<int()>("PyGILState_Check");
  void* (*first_interpreter)() = function<void*()>("PyInterpreterState_Head");
  void* (*next_interpreter)(void*) = function<void*(void*)>("PyInterpreterState_Next");
  void* (*first_thread)(void*) = function<void*(void*)>("PyInterpreterState_ThreadHead");
  void* (*next_thread)(void*) = function<void*(void*)>("PyThreadState_Next");
  void* (*release)() = function<void*()>("PyEval_SaveThread");
  void (*take_back)(void*) = function<void(void*)>("PyEval_RestoreThread");
  void* (*own_thread)() = function<void*()>("PyGILState_GetThisThreadState");
};

constinit const GilFunctions* gil = nullptr;  // set before tensor_search

const TensorShape* intern_shape(std::string_view noun, std::string_view type, size_t element_bytes,
                                std::span<const int64_t> extents, bool is_row_major) {
  uint64_t key = base::mix(std::hash<std::string_view>()(type), 2 * noun.size() + is_row_major);
  for (const int64_t extent : extents) key = base::mix(key, extent);
  if (const TensorShape* known = known_shapes.find(key)) return known;
  const ProcessLock lock;
  if (shape_count == kMostShapes) return nullptr;
  ++shape_count;
  const auto* shape = new TensorShape{std::string(noun), std::string(type), element_bytes,
                                      std::vector(extents.begin(), extents.end()), is_row_major};
  known_shapes.insert(key, shape);
  return shape;
}

bool has_row_major_strides(const NewTensor::Layout& layout) {
  int64_t stride = 1;
  for (size_t axis = layout.strides.size(); axis-- > 0; stride *= layout.extents[axis])
    if (layout.extents[axis] != 1 && layout.strides[axis] != stride) return false;
  return !layout.has_other_order;
}

std::optional<Holder> read_answer(const std::string& answer) {
  std::istringstream fields(answer);
  Holder holder;
  std::string type;
  size_t element_bytes = 0;
  bool is_row_major = false;
  if (!std::getline(fields, holder.name) || !(fields >> holder.package >> type >> element_bytes >> is_row_major))
    return std::nullopt;
  std::vector<int64_t> extents;
  for (int64_t extent = 0; fields >> extent;) extents.push_back(extent);
  if (element_bytes != 0)
    holder.shape =
        intern_shape(holder.package == "torch" ? "tensor" : "array", type, element_bytes, extents, is_row_major);
  return holder;
}

std::string search_on_other_thread(uintptr_t address, size_t size_bytes, const std::string& likely_name) {
  const auto promise = std::make_shared<std::promise<std::string>>();
  std::future<std::string> answer = promise->get_future();
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);  // the program's signals are not for that thread
  bool has_started = true;
  try {
    std::thread([=] {
      std::array<char, kAnswerBytes> text{};
      if (is_running()) tensor_search.load()(address, size_bytes, likely_name.c_str(), text.data(), text.size() - 1);
      is_searching = false;
      promise->set_value(text.data());
    }).detach();
  } catch (const std::system_error&) {
    has_started = false;
    is_searching = false;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return has_started && answer.wait_for(kLongestSearch) == std::future_status::ready ? answer.get() : "";
}

}  // namespace

NewTensor::NewTensor(const Layout& layout) : outer_(std::exchange(new_tensor, &layout)) {}

NewTensor::~NewTensor() { new_tensor = outer_; }

const TensorShape* shape_of_new_tensor(size_t size_bytes) {
  if (!new_tensor) return nullptr;
  const NewTensor::Layout& layout = *new_tensor;
  size_t bytes = layout.element_bytes;
  for (const int64_t extent : layout.extents) bytes *= static_cast<size_t>(extent);
  if (bytes != size_bytes || bytes == 0 || layout.strides.size() > layout.extents.size()) return nullptr;
  return intern_shape("tensor", layout.type, layout.element_bytes, layout.extents, has_row_major_strides(layout));
}

void set_tensor_search(TensorSearch* search) {
  if (tensor_search || !reads_frames()) return;
  gil = new GilFunctions;
  tensor_search = search;
}

// The caller may hold locks for which a thread with the GIL is waiting. So it never waits for the GIL: another thread
// asks, and the wait for that one has a limit. If the caller has the GIL, it lends it only where no third thread could
// take it.
std::optional<Holder> find_tensor(uintptr_t address, size_t size_bytes, const std::string& likely_name) {
  if (!tensor_search || !is_running()) return std::nullopt;
  void* const thread = gil->own_thread();
  const bool has_gil = thread && gil->holds_gil() != 0;
  // With subinterpreters, PyGILState_Check says yes to every thread.
  const auto is_alone = [&] {
    return !gil->next_interpreter(gil->first_interpreter()) && gil->first_thread(gil->first_interpreter()) == thread &&
           !gil->next_thread(thread);
  };
  if ((has_gil && (is_handling_fault() || !is_alone())) || is_searching.exchange(true)) return std::nullopt;
  if (has_gil) gil->release();
  const std::string answer = search_on_other_thread(address, size_bytes, likely_name);
  if (has_gil) gil->take_back(thread);
  return read_answer(answer);
}

}  // namespace cuvet::host::python
