"""What the cards are doing. NVML runs in a child process, `sampler`, which can be abandoned."""
