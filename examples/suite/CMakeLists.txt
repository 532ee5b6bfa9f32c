# A suite for the agent to watch: about 20 s at -j4. Its tests only hold memory and keep busy.
cmake_minimum_required(VERSION 3.16...3.31)
project(example CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 14)

include(CheckLanguage)
check_language(CUDA)
execute_process(COMMAND nvidia-smi --list-gpus OUTPUT_VARIABLE cards ERROR_QUIET)
set(found OFF)
if(CMAKE_CUDA_COMPILER AND cards MATCHES "GPU 0")
  set(found ON)
endif()
option(EXAMPLE_CUDA "Run the tests on a GPU" ${found})

if(EXAMPLE_CUDA)
  enable_language(CUDA)
  add_executable(workload workload.cpp device_cuda.cu)
  message(STATUS "The tests use GPU memory and GPU time")
else()
  add_executable(workload workload.cpp device_cpu.cpp)
  message(STATUS "The tests use RAM and CPU time (a GPU needs nvcc and a card)")
endif()

# Any four of these together hold under 1 GiB, plus their CUDA contexts.
enable_testing()
add_test(NAME train.holds_most_memory COMMAND workload --mib 320 --seconds 14 --busy 0.3)
add_test(NAME matmul.always_busy COMMAND workload --mib 96 --seconds 10 --busy 1)
add_test(NAME sort.spikes_for_50ms COMMAND workload --mib 32 --seconds 9 --spike-mib 256 --spike-ms 50)
add_test(NAME cache.holds_but_idles COMMAND workload --mib 192 --seconds 12)
add_test(NAME conv.half_busy COMMAND workload --mib 128 --seconds 11 --busy 0.5)
add_test(NAME reduce.small_and_steady COMMAND workload --mib 16 --seconds 9 --busy 0.1)
add_test(NAME smoke.ends_between_scrapes COMMAND workload --mib 64 --seconds 0.3)

# These two share a file, so one fails on purpose when they overlap. They start first, to be sure.
add_test(NAME checkpoint.loses_its_file COMMAND sh -c
  "exec 7> model.ckpt; echo mine >&7; sleep 4; grep mine model.ckpt")
add_test(NAME checkpoint.overwrites_it COMMAND sh -c
  "sleep 1.5; exec 7> model.ckpt; echo theirs >&7; sleep 2")
set_tests_properties(checkpoint.loses_its_file checkpoint.overwrites_it PROPERTIES COST 100)
