// A test of known size: it holds some memory for a while, and can spike and keep its device busy.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>
#include <string>
#include <thread>

#include "device.h"

namespace {

const char* const kUsage = R"(Usage: workload [FLAG VALUE]...
  --mib N         memory to hold
  --seconds S     how long to hold it
  --busy SHARE    the share of that time to keep the device busy, from 0 to 1
  --spike-mib N   more memory to take, once
  --spike-ms MS   for how long (20)
  --spike-at S    when (half way)
  --ready FILE    a file to create once the memory is held
  --until FILE    a file to wait for before ending
  --exit-code N
)";

using Seconds = std::chrono::duration<double>;
using Flags = std::map<std::string, std::string>;

[[noreturn]] void refuse(const std::string& flag) {
  std::cerr << "Bad flag or value: " << flag << "\n" << kUsage;
  std::exit(2);
}

Flags parse(int count, char** arguments) {
  Flags flags;
  for (int i = 1; i < count; i += 2) {
    const std::string flag = arguments[i];
    const bool known = std::string(kUsage).find("\n  " + flag + " ") != std::string::npos;
    if (!known || i + 1 == count) refuse(flag);
    flags[flag] = arguments[i + 1];
  }
  return flags;
}

double number(const Flags& flags, const std::string& flag, double fallback = 0) {
  if (!flags.count(flag)) return fallback;
  char* end = nullptr;
  const double value = std::strtod(flags.at(flag).c_str(), &end);
  if (*end || !(value >= 0)) refuse(flag);
  return value;
}

void work(double seconds, double busy) {
  const auto end = std::chrono::steady_clock::now() + Seconds(seconds);
  for (double left = seconds; left > 0;) {
    // Not a divisor of the 200 ms at which a card samples, or it would always see the same phase.
    const double turn = busy > 0 ? std::min(left, 0.037) : left;
    if (busy > 0) device::keep_busy(turn * busy);
    std::this_thread::sleep_for(Seconds(turn * (1 - busy)));
    left = Seconds(end - std::chrono::steady_clock::now()).count();
  }
}

}  // namespace

int main(int count, char** arguments) {
  const Flags flags = parse(count, arguments);
  const std::size_t held = number(flags, "--mib") * (1 << 20);
  const std::size_t spike = number(flags, "--spike-mib") * (1 << 20);
  const double seconds = number(flags, "--seconds");
  const double before_spike = number(flags, "--spike-at", seconds / 2);
  const double busy = std::min(number(flags, "--busy"), 1.0);

  device::open();
  if (held) device::allocate(held);
  if (flags.count("--ready")) std::ofstream{flags.at("--ready")};
  work(before_spike, busy);
  if (spike) {
    void* memory = device::allocate(spike);
    std::this_thread::sleep_for(Seconds(number(flags, "--spike-ms", 20) / 1000));
    device::release(memory, spike);
  }
  work(seconds - before_spike, busy);
  while (flags.count("--until") && access(flags.at("--until").c_str(), F_OK)) work(0.05, busy);
  return number(flags, "--exit-code");
}
