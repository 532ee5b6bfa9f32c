"""Stands in for the two nvidia-smi queries that the checks make, under --simulated."""

import sys

import pynvml

pynvml.nvmlInit()
form = "Process ID : {}\nUsed GPU Memory : {} MiB" if "-q" in sys.argv else "{}, {}"
for process in pynvml.nvmlDeviceGetComputeRunningProcesses(pynvml.nvmlDeviceGetHandleByIndex(0)):
    print(form.format(process.pid, process.usedGpuMemory // 2**20))
