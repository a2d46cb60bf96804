// Rank 0 sends a device buffer to rank 1: directly, or with any argument through the host.
#include <cuda_runtime_api.h>
#include <mpi.h>

#include <cstdio>
#include <vector>

int main(int argc, char** argv) {
  constexpr int kCount = 100000;
  MPI_Init(&argc, &argv);
  int rank = 0, *d_halo;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::vector<int> halo(kCount);
  cudaMalloc(reinterpret_cast<void**>(&d_halo), kCount * sizeof(int));
  cudaMemset(d_halo, 1, kCount * sizeof(int));
  if (rank == 0) {
    cudaMemcpy(halo.data(), d_halo, kCount * sizeof(int), cudaMemcpyDeviceToHost);
    MPI_Request request;
    MPI_Isend(argc > 1 ? halo.data() : d_halo, kCount, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);  // SEND
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else {
    MPI_Recv(halo.data(), kCount, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    std::printf("%x\n", halo.back());
  }
  cudaFree(d_halo);
  MPI_Finalize();
}
