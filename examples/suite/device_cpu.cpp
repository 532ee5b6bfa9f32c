#include <sys/mman.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "device.h"

void device::open() {}

void* device::allocate(std::size_t bytes) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory == MAP_FAILED) {
    std::perror("mmap");
    std::exit(1);
  }
  return memory;
}

void device::release(void* memory, std::size_t bytes) { munmap(memory, bytes); }

void device::keep_busy(double seconds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  while (std::chrono::steady_clock::now() < end) {
  }
}
