# Shows the agent every card, through the NVIDIA Container Toolkit. Tests can still use them all.
services:
  agent:
    environment:
      NVIDIA_MIG_MONITOR_DEVICES: all
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu, utility]
