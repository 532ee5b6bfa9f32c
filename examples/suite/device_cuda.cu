#include <cstdio>
#include <cstdlib>

#include "device.h"

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) {
    std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
    std::exit(1);
  }
}

__device__ unsigned long long nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void spin(unsigned long long duration) {
  const unsigned long long start = nanoseconds();
  while (nanoseconds() - start < duration) {
  }
}

}  // namespace

void device::open() {
  check(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
  check(cudaFree(nullptr));  // makes the context
}

void* device::allocate(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return memory;
}

void device::release(void* memory, std::size_t) { check(cudaFree(memory)); }

void device::keep_busy(double seconds) {
  spin<<<1, 1>>>(static_cast<unsigned long long>(seconds * 1e9));
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
}
