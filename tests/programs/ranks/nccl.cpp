// NCCL with a rank on each device. The first argument names a scenario, and "fixed" after it mends its mistake.
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#define MUST(call)                                                 \
  if (const int status = (call); status != 0) {                    \
    std::printf("line %d: status %d\n", __LINE__, status);         \
    std::exit(3);                                                  \
  }

struct Rank {
  ncclComm_t comm;
  cudaStream_t stream, other;
  float *first, *second;
};
constexpr size_t kCount = 1000;
static std::vector<Rank> ranks;
static int rank_count;
static bool fixed;

template <class T>
T* upload(int device, const std::vector<T>& values) {
  T* buffer = nullptr;
  cudaSetDevice(device);
  cudaMalloc(reinterpret_cast<void**>(&buffer), values.size() * sizeof(T));
  cudaMemcpy(buffer, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  cudaDeviceSynchronize();
  return buffer;
}

template <class T>
std::vector<T> download_and_free(int rank, T* buffer, size_t count) {
  std::vector<T> values(count);
  cudaStreamSynchronize(ranks[rank].stream);
  cudaMemcpy(values.data(), buffer, count * sizeof(T), cudaMemcpyDeviceToHost);
  cudaFree(buffer);
  return values;
}

// Runs random operations on buffers of exactly the size that NCCL's manual gives, and compares their results with its
// formulas. Without "fixed", one buffer of each is an element short, and the call must be refused.
void exact() {
  std::mt19937 random(17);
  using Values = std::vector<int>;
  for (int trial = 0; trial < 108; ++trial) {
    const int kind = trial % 9, n = rank_count, root = random() % n, reduction = random() % 5;
    const size_t count = trial >= 99 ? 70001 : 2 + random() % 9;
    std::vector<Values> sent(n), expected(n);
    for (int r = 0; r < n; ++r) {
      const bool has_parts = kind == 2 || kind == 5 || kind == 7, only_root = kind == 3 || kind == 7;
      sent[r].resize(only_root && r != root ? 0 : count * (has_parts ? n : 1));
      for (int& value : sent[r]) value = int(random() % 19) - 9;
    }
    const auto reduced = [&](size_t index) {
      int value = sent[0][index];
      for (int r = 1; r < n; ++r) {
        const int next = sent[r][index];
        value = reduction == ncclProd ? value * next : reduction == ncclMax ? std::max(value, next)
              : reduction == ncclMin ? std::min(value, next) : value + next;
      }
      return reduction == ncclAvg ? value / n : value;
    };
    for (int r = 0; r < n; ++r) {
      const bool has_parts = kind >= 4 && kind <= 6, only_root = kind == 1 || kind == 6;
      for (size_t i = 0; i < (only_root && r != root ? 0 : count * (has_parts ? n : 1)); ++i)
        expected[r].push_back(kind <= 1 ? reduced(i) : kind == 2 ? reduced(r * count + i) : kind == 3 ? sent[root][i]
                              : kind == 5 ? sent[i / count][r * count + i % count] : kind == 7 ? sent[root][r * count + i]
                              : kind == 8 ? sent[(r + n - 1) % n][i] : sent[i / count][i % count]);
    }
    std::vector<int*> from(n), to(n);
    for (int r = 0; r < n; ++r) {
      const bool shortens = !fixed && r == root;
      if (shortens && trial % 2) sent[r].pop_back();
      if (!sent[r].empty()) from[r] = upload(r, sent[r]);
      if (!expected[r].empty()) to[r] = upload(r, Values(expected[r].size() - (shortens && trial % 2 == 0)));
    }
    ncclGroupStart();
    for (int r = 0; r < n; ++r) {
      const auto op = ncclRedOp_t(reduction);
      ncclComm_t comm = ranks[r].comm;
      cudaStream_t stream = ranks[r].stream;
      if (kind == 0) ncclAllReduce(from[r], to[r], count, ncclInt, op, comm, stream);
      if (kind == 1) ncclReduce(from[r], to[r], count, ncclInt, op, root, comm, stream);
      if (kind == 2) ncclReduceScatter(from[r], to[r], count, ncclInt, op, comm, stream);
      if (kind == 3) ncclBroadcast(from[r], to[r], count, ncclInt, root, comm, stream);
      if (kind == 4) ncclAllGather(from[r], to[r], count, ncclInt, comm, stream);
      if (kind == 5) ncclAlltoAll(from[r], to[r], count, ncclInt, comm, stream);
      if (kind == 6) ncclGather(from[r], to[r], count, ncclInt, root, comm, stream);
      if (kind == 7) ncclScatter(from[r], to[r], count, ncclInt, root, comm, stream);
      if (kind == 8) ncclSend(from[r], count, ncclInt, (r + 1) % n, comm, stream);
      if (kind == 8) ncclRecv(to[r], count, ncclInt, (r + n - 1) % n, comm, stream);
    }
    MUST(ncclGroupEnd() != (fixed ? ncclSuccess : ncclInvalidArgument));
    for (int r = 0; r < n; ++r) {
      MUST(fixed && to[r] && download_and_free(r, to[r], expected[r].size()) != expected[r]);
      cudaStreamSynchronize(ranks[r].stream);
      if (!fixed) cudaFree(to[r]);
      cudaFree(from[r]);
    }
  }
}

void each_rank(const std::function<void(Rank&, int)>& call) {
  ncclGroupStart();
  for (int r = 0; r < rank_count; ++r) call(ranks[r], r);
  ncclGroupEnd();
}

void print_first(const Rank& rank, const float* buffer) {
  float value = 0;
  cudaMemcpyAsync(&value, buffer, sizeof value, cudaMemcpyDeviceToHost, rank.stream);
  cudaStreamSynchronize(rank.stream);
  std::printf("%g\n", value);
}

const std::map<std::string, void (*)()> kScenarios = {
    {"exact", exact},
    {"bytes", [] { each_rank([](Rank& r, int) {
       ncclAllReduce(r.first, r.first, fixed ? kCount : kCount * sizeof(float), ncclFloat, ncclSum, r.comm, r.stream);  // bytes
     }); }},
    {"parts", [] { each_rank([](Rank& r, int) {
       ncclAllGather(r.first, r.second, fixed ? kCount / rank_count : kCount, ncclFloat, r.comm, r.stream);  // parts
     }); }},
    {"in-place", [] { each_rank([](Rank& r, int rank) {
       const size_t count = kCount / rank_count;
       ncclAllGather(r.first + (fixed ? rank * count : 0), r.first, count, ncclFloat, r.comm, r.stream);  // in-place
     }); }},
    {"type", [] { each_rank([](Rank& r, int) {
       ncclAllReduce(r.first, r.second, kCount, fixed ? ncclFloat : ncclHalf, ncclSum, r.comm, r.stream);  // type
     }); }},
    {"host", [] { each_rank([](Rank& r, int) {
       static float values[kCount];
       ncclBcast(fixed ? r.first : values, kCount, ncclFloat, 0, r.comm, r.stream);  // host
     }); }},
    {"device", [] { each_rank([](Rank& r, int) {
       ncclBcast(fixed ? r.first : ranks[0].first, kCount, ncclFloat, 0, r.comm, r.stream);  // device
     }); }},
    {"peer", [] { each_rank([](Rank& r, int rank) {
       if (!fixed || rank + 1 < rank_count) ncclSend(r.first, kCount, ncclFloat, rank + 1, r.comm, r.stream);  // peer
       if (rank > 0) ncclRecv(r.second, kCount, ncclFloat, rank - 1, r.comm, r.stream);
     }); }},
    // What is put into a stream before the group ends comes before the group's operations.
    {"unwritten", [] { each_rank([](Rank& r, int rank) {
       ncclAllReduce(r.second, r.first, kCount, ncclFloat, ncclSum, r.comm, r.stream);  // unwritten
       cudaSetDevice(rank);
       if (fixed) cudaMemsetAsync(r.second, 0, kCount * sizeof(float), r.stream);
     }); }},
    {"stream", [] { each_rank([](Rank& r, int rank) {
       cudaSetDevice(rank);
       cudaMemsetAsync(r.first, 0, kCount * sizeof(float), fixed ? r.stream : r.other);
       ncclAllReduce(r.first, r.second, kCount, ncclFloat, ncclSum, r.comm, r.stream);  // stream
     }); }},
    {"destroyed", [] {
       std::vector<ncclComm_t> halves(rank_count);
       each_rank([&](Rank& r, int rank) { ncclCommSplit(r.comm, rank % 2, -rank, &halves[rank], nullptr); });
       int rank = -1;
       ncclCommUserRank(halves[0], &rank);
       MUST(rank != (rank_count - 1) / 2);
       for (ncclComm_t half : halves) ncclCommDestroy(half);
       if (!fixed) ncclSend(ranks[0].first, 1, ncclFloat, 0, halves[0], ranks[0].stream);  // destroyed
     }},
    {"counts", [] { each_rank([](Rank& r, int rank) {
       ncclAllReduce(r.first, r.first, fixed || rank != 1 ? kCount : 10, ncclFloat, ncclSum, r.comm, r.stream);
     }); }},
    {"scaled", [] {
       each_rank([](Rank& r, int rank) {
         float factor = rank + 2;
         ncclRedOp_t op;
         MUST(ncclRedOpCreatePreMulSum(&op, &factor, ncclFloat, ncclScalarHostImmediate, r.comm));
         ncclAllReduce(r.first, r.second, kCount, ncclFloat, op, r.comm, r.stream);
         MUST(ncclRedOpDestroy(op, r.comm));
       });
       print_first(ranks[0], ranks[0].second);
     }},
    {"graph", [] {
       std::vector<cudaGraphExec_t> graphs(rank_count);
       for (Rank& r : ranks) MUST(cudaStreamBeginCapture(r.stream, cudaStreamCaptureModeRelaxed));
       each_rank([](Rank& r, int) { ncclAllReduce(r.first, r.first, kCount, ncclFloat, ncclSum, r.comm, r.stream); });
       for (int r = 0; r < rank_count; ++r) {
         cudaGraph_t graph;
         cudaSetDevice(r);
         MUST(cudaStreamEndCapture(ranks[r].stream, &graph));
         MUST(cudaGraphInstantiate(&graphs[r], graph, 0));
         cudaGraphDestroy(graph);
       }
       for (int launch = 0; launch < 2 * rank_count; ++launch)
         MUST(cudaGraphLaunch(graphs[launch % rank_count], ranks[launch % rank_count].stream));
       print_first(ranks[0], ranks[0].first);
       for (cudaGraphExec_t graph : graphs) cudaGraphExecDestroy(graph);
     }},
};

// Three processes. Without "fixed" the last ends early, and the others must learn of it.
int processes() {
  int rank = 0, pipes[2];
  ncclUniqueId id;
  MUST(pipe(pipes));
  for (int child = 1; child < 3 && rank == 0; ++child)
    if (fork() == 0) rank = child;
  if (rank == 0) MUST(ncclGetUniqueId(&id));
  for (int child = 1; child < 3 && rank == 0; ++child) MUST(write(pipes[1], &id, sizeof id) != sizeof id);
  MUST(rank != 0 && read(pipes[0], &id, sizeof id) != sizeof id);
  ranks.resize(1);
  MUST(ncclCommInitRank(&ranks[0].comm, 3, id, rank));
  constexpr size_t kMany = 200000;
  double* values = upload(0, std::vector<double>(kMany, rank + 1));
  if (!fixed && rank == 2) _exit(0);
  MUST(ncclAllReduce(values, values, kMany, ncclDouble, ncclAvg, ranks[0].comm, nullptr));
  const double last = download_and_free(0, values, kMany).back();
  ncclResult_t error;
  MUST(ncclCommGetAsyncError(ranks[0].comm, &error));
  ncclCommDestroy(ranks[0].comm);
  while (wait(nullptr) > 0) {}
  if (rank == 0) std::printf("%g %d\n", error ? 0 : last, error);
  return 0;
}

int main(int argc, char** argv) {
  setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  setenv("NCCL_IB_DISABLE", "1", 0);
  fixed = argc > 2;
  if (argv[1] == std::string("processes")) return processes();
  cudaGetDeviceCount(&rank_count);
  std::vector<ncclComm_t> comms(rank_count);
  MUST(ncclCommInitAll(comms.data(), rank_count, nullptr));
  for (int r = 0; r < rank_count; ++r) {
    Rank& rank = ranks.emplace_back(Rank{comms[r]});
    rank.first = upload(r, std::vector<float>(kCount, r + 1));
    cudaMalloc(reinterpret_cast<void**>(&rank.second), kCount * sizeof(float));
    cudaStreamCreateWithFlags(&rank.stream, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&rank.other, cudaStreamNonBlocking);
  }
  kScenarios.at(argv[1])();
  for (Rank& rank : ranks) {
    cudaStreamSynchronize(rank.stream);
    cudaStreamSynchronize(rank.other);
    ncclCommDestroy(rank.comm);
    cudaFree(rank.first);
    cudaFree(rank.second);
  }
}
