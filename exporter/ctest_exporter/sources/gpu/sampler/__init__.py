"""The child process that holds NVML. It imports little, so that it stays small."""
