// The benchmark's kernels: one text, compiled as CUDA by nvcc and as OpenCL C by PoCL and Oclgrind.
// Each is the textbook form of its family, with no tuning for any of the devices.
#ifndef CUVET_BENCH_KERNELS_H
#define CUVET_BENCH_KERNELS_H

#ifdef __OPENCL_VERSION__
#define KERNEL __kernel void
#define GLOBAL __global
#define SHARED __local
#define THREAD_X ((int)get_local_id(0))
#define THREAD_Y ((int)get_local_id(1))
#define BLOCK_X ((int)get_group_id(0))
#define BLOCK_Y ((int)get_group_id(1))
#define BLOCK_WIDTH ((int)get_local_size(0))
#define BLOCK_HEIGHT ((int)get_local_size(1))
#define GRID_WIDTH ((int)get_num_groups(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define atomicAdd atomic_add
#define rsqrtf rsqrt
#define sqrtf sqrt
#define expf exp
#define logf log
#define fabsf fabs
#else
#define KERNEL __global__ void
#define GLOBAL
#define SHARED __shared__
#define THREAD_X ((int)threadIdx.x)
#define THREAD_Y ((int)threadIdx.y)
#define BLOCK_X ((int)blockIdx.x)
#define BLOCK_Y ((int)blockIdx.y)
#define BLOCK_WIDTH ((int)blockDim.x)
#define BLOCK_HEIGHT ((int)blockDim.y)
#define GRID_WIDTH ((int)gridDim.x)
#define BARRIER() __syncthreads()
#endif
#define INDEX_X (BLOCK_X * BLOCK_WIDTH + THREAD_X)
#define INDEX_Y (BLOCK_Y * BLOCK_HEIGHT + THREAD_Y)

KERNEL triad(GLOBAL const float* a, GLOBAL const float* b, GLOBAL float* c, float scale, int n) {
  const int i = INDEX_X;
  if (i < n) c[i] = a[i] + scale * b[i];
}

KERNEL stencil(GLOBAL const float* in, GLOBAL float* out, int n) {
  const int x = INDEX_X, y = INDEX_Y;
  if (x >= n || y >= n) return;
  const int i = y * n + x;
  if (x > 0 && y > 0 && x < n - 1 && y < n - 1)
    out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
  else
    out[i] = in[i];
}

// Blocks of 32 x 8 threads move tiles of 32 x 32.
KERNEL transpose(GLOBAL const float* in, GLOBAL float* out, int n) {
  SHARED float tile[32][33];
  for (int j = 0; j < 32; j += 8)
    tile[THREAD_Y + j][THREAD_X] = in[(BLOCK_Y * 32 + THREAD_Y + j) * n + BLOCK_X * 32 + THREAD_X];
  BARRIER();
  for (int j = 0; j < 32; j += 8)
    out[(BLOCK_X * 32 + THREAD_Y + j) * n + BLOCK_Y * 32 + THREAD_X] = tile[THREAD_X][THREAD_Y + j];
}

// Blocks of 16 x 16.
KERNEL matmul(GLOBAL const float* a, GLOBAL const float* b, GLOBAL float* c, int n) {
  SHARED float a_tile[16][16];
  SHARED float b_tile[16][16];
  const int column = BLOCK_X * 16 + THREAD_X, row = BLOCK_Y * 16 + THREAD_Y;
  float sum = 0;
  for (int first = 0; first < n; first += 16) {
    a_tile[THREAD_Y][THREAD_X] = a[row * n + first + THREAD_X];
    b_tile[THREAD_Y][THREAD_X] = b[(first + THREAD_Y) * n + column];
    BARRIER();
    for (int k = 0; k < 16; ++k) sum += a_tile[THREAD_Y][k] * b_tile[k][THREAD_X];
    BARRIER();
  }
  c[row * n + column] = sum;
}

// This and the following kernels with shared memory take blocks of 256.
KERNEL reduce(GLOBAL const float* in, GLOBAL float* sums, int n) {
  SHARED float partial[256];
  const int t = THREAD_X, i = INDEX_X;
  partial[t] = i < n ? in[i] : 0;
  BARRIER();
  for (int step = BLOCK_WIDTH / 2; step > 0; step /= 2) {
    if (t < step) partial[t] += partial[t + step];
    BARRIER();
  }
  if (t == 0) sums[BLOCK_X] = partial[0];
}

KERNEL scan(GLOBAL const int* in, GLOBAL int* out) {
  SHARED int sums[256];
  const int t = THREAD_X;
  sums[t] = in[INDEX_X];
  BARRIER();
  for (int step = 1; step < BLOCK_WIDTH; step *= 2) {
    const int before = t >= step ? sums[t - step] : 0;
    BARRIER();
    sums[t] += before;
    BARRIER();
  }
  out[INDEX_X] = sums[t];
}

KERNEL histogram(GLOBAL const int* in, GLOBAL int* counts, int n) {
  SHARED int bins[256];
  bins[THREAD_X] = 0;
  BARRIER();
  for (int i = INDEX_X; i < n; i += GRID_WIDTH * BLOCK_WIDTH) atomicAdd(&bins[in[i] & 255], 1);
  BARRIER();
  atomicAdd(&counts[THREAD_X], bins[THREAD_X]);
}

KERNEL spmv(GLOBAL const int* row_starts, GLOBAL const int* columns, GLOBAL const float* values, GLOBAL const float* x,
            GLOBAL float* y, int rows) {
  const int row = INDEX_X;
  if (row >= rows) return;
  float sum = 0;
  for (int k = row_starts[row]; k < row_starts[row + 1]; ++k) sum += values[k] * x[columns[k]];
  y[row] = sum;
}

KERNEL nbody(GLOBAL const float4* bodies, GLOBAL float4* forces, int n) {
  SHARED float4 tile[256];
  const float4 own = bodies[INDEX_X];
  float4 force = {0, 0, 0, 0};
  for (int first = 0; first < n; first += 256) {
    tile[THREAD_X] = bodies[first + THREAD_X];
    BARRIER();
    for (int j = 0; j < 256; ++j) {
      const float4 other = tile[j];
      const float dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
      const float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
      const float pull = other.w * inverse * inverse * inverse;
      force.x += dx * pull;
      force.y += dy * pull;
      force.z += dz * pull;
    }
    BARRIER();
  }
  forces[INDEX_X] = force;
}

KERNEL mandelbrot(GLOBAL int* steps, int n, int limit) {
  const int column = INDEX_X, row = INDEX_Y;
  if (column >= n || row >= n) return;
  const float re = 3.0f * column / n - 2.0f, im = 3.0f * row / n - 1.5f;
  float x = 0, y = 0;
  int step = 0;
  while (step < limit && x * x + y * y <= 4.0f) {
    const float next = x * x - y * y + re;
    y = 2.0f * x * y + im;
    x = next;
    ++step;
  }
  steps[row * n + column] = step;
}

KERNEL bitonic(GLOBAL const int* in, GLOBAL int* out) {
  SHARED int keys[256];
  const int t = THREAD_X;
  keys[t] = in[INDEX_X];
  BARRIER();
  for (int run = 2; run <= BLOCK_WIDTH; run *= 2) {
    for (int step = run / 2; step > 0; step /= 2) {
      const int partner = t ^ step;
      if (partner > t) {
        const int low = keys[t], high = keys[partner];
        if ((low > high) == ((t & run) == 0)) {
          keys[t] = high;
          keys[partner] = low;
        }
      }
      BARRIER();
    }
  }
  out[INDEX_X] = keys[t];
}

// The Black-Scholes price of a call, with the logistic curve standing in for the normal distribution.
KERNEL options(GLOBAL const float* spots, GLOBAL const float* strikes, GLOBAL const float* years, GLOBAL float* prices,
               int n) {
  const int i = INDEX_X;
  if (i >= n) return;
  const float rate = 0.02f, volatility = 0.3f, spread = volatility * sqrtf(years[i]);
  const float d = (logf(spots[i] / strikes[i]) + (rate + 0.5f * volatility * volatility) * years[i]) / spread;
  prices[i] =
      spots[i] / (1 + expf(-1.702f * d)) - strikes[i] * expf(-rate * years[i]) / (1 + expf(-1.702f * (d - spread)));
}

#endif
