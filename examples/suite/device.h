// Where the workload's memory and time go: a GPU (device_cuda.cu) or the host (device_cpu.cpp).
// On an error, each of these prints it and exits with 1.
#pragma once

#include <cstddef>

namespace device {

void open();
void* allocate(std::size_t bytes);
void release(void* memory, std::size_t bytes);
void keep_busy(double seconds);

}  // namespace device
