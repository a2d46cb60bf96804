// Two ranks smooth a grid, and give MPI device pointers. An argument names the mistake to make.
#include <mpi.h>

#include <cstdio>
#include <string>
#include <vector>

constexpr int kRows = 16, kColumns = 34, kCells = kRows * kColumns;  // the first and last columns are halos

__global__ void smooth(const double* grid, double* next, int first, int last) {
  const int column = first + threadIdx.x, at = blockIdx.x * kColumns + column;
  if (column <= last) next[at] = (grid[at - 1] + grid[at] + grid[at + 1]) / 3;  // STENCIL
}

void exchange_and_smooth(const std::string& mistake, int rank, double*& grid, double*& next) {
  MPI_Datatype column;
  MPI_Type_vector(kRows + (mistake == "column"), 1, kColumns, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  const int left = rank == 0 ? MPI_PROC_NULL : 0, right = rank == 0 ? 1 : MPI_PROC_NULL;
  for (int step = 0; step < 20; ++step) {
    MPI_Request requests[4];
    MPI_Isend(grid + 1, 1, column, left, 0, MPI_COMM_WORLD, &requests[0]);                  // SEND
    MPI_Isend(grid + kColumns - 2, 1, column, right, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Irecv(grid, 1, column, left, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Irecv(grid + kColumns - 1, 1, column, right, 0, MPI_COMM_WORLD, &requests[3]);
    smooth<<<kRows, 32>>>(grid, next, 2, kColumns - 3);  // the inside needs no halo
    cudaDeviceSynchronize();
    if (mistake != "no-wait")
      for (int done = 0; done != MPI_UNDEFINED;) MPI_Waitany(4, requests, &done, MPI_STATUS_IGNORE);
    smooth<<<kRows, 32>>>(grid, next, 1, 1);
    smooth<<<kRows, 32>>>(grid, next, kColumns - 2, kColumns - 2);
    if (mistake != "no-sync" || rank == 0) cudaDeviceSynchronize();
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    std::swap(grid, next);
  }
  cudaDeviceSynchronize();
  MPI_Type_free(&column);
}

// A persistent request sends a box out of a cube, while the bytes around it are written.
void send_box(const std::string& mistake, int rank, double* cube) {
  const int sizes[] = {8, 8, 8}, box[] = {3, 4, 2}, start[] = {1, 2, 3};
  MPI_Datatype type;
  MPI_Type_create_subarray(3, sizes, box, start, MPI_ORDER_C, MPI_DOUBLE, &type);
  MPI_Type_commit(&type);
  MPI_Request request;
  if (rank == 0) MPI_Send_init(cube, 1, type, 1, 1, MPI_COMM_WORLD, &request);
  if (rank == 1) MPI_Recv_init(cube, 1, type, 0, 1, MPI_COMM_WORLD, &request);
  for (int round = 0; round < 2; ++round) {
    MPI_Start(&request);
    for (int cell = 0; cell < 512; ++cell) {
      const bool is_inside = cell / 64 >= 1 && cell / 64 < 4 && cell / 8 % 8 >= 2 && cell / 8 % 8 < 6 && cell % 8 >= 3 && cell % 8 < 5;
      if (!is_inside || (mistake == "box" && cell == 3 * 64 + 5 * 8 + 4)) cudaMemset(cube + cell, 0, sizeof(double));  // BOX
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    cudaDeviceSynchronize();
  }
  MPI_Request_free(&request);
  MPI_Type_free(&type);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const std::string mistake = argc > 1 ? argv[1] : "";
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::vector<double> values(kCells, rank);
  double *grid, *next, *all;
  cudaMalloc(&grid, kCells * sizeof(double));
  cudaMalloc(&next, kCells * sizeof(double));
  cudaMalloc(&all, 2 * kCells * sizeof(double));
  cudaMemcpy(grid, values.data(), kCells * sizeof(double), cudaMemcpyHostToDevice);
  cudaMemcpy(next, values.data(), kCells * sizeof(double), cudaMemcpyHostToDevice);
  if (mistake == "type") MPI_Bcast(grid, kCells, MPI_FLOAT, 0, MPI_COMM_WORLD);  // TYPE
  if (mistake == "bytes") MPI_Bcast(grid, kCells * sizeof(double), MPI_DOUBLE, 0, MPI_COMM_WORLD);  // BYTES
  exchange_and_smooth(mistake, rank, grid, next);
  send_box(mistake, rank, next);
  if (mistake == "unwritten") MPI_Allreduce(all, next, kCells, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);  // UNWRITTEN
  MPI_Allreduce(MPI_IN_PLACE, next, kCells, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  MPI_Gather(grid, kCells, MPI_DOUBLE, mistake == "parts" ? next : all, kCells, MPI_DOUBLE, 0, MPI_COMM_WORLD);  // GATHER
  if (rank == 0) {
    cudaMemcpy(values.data(), all + kCells / 2, kCells * sizeof(double), cudaMemcpyDeviceToHost);
    std::printf("%.6f %.6f\n", values[kColumns - 2], values[kCells / 2 + 1]);
  }
  cudaFree(grid);
  cudaFree(next);
  cudaFree(all);
  MPI_Finalize();
}
