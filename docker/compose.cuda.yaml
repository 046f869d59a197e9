# Jobs on a GPU: docker compose -f compose.yaml -f compose.cuda.yaml up
services:
  nextup:
    image: nextup:0.1.0-cuda
    build:
      target: cuda
    environment:
      # A job gets under half of this, and sets 1 GiB of its share aside for NVIDIA's libraries.
      NEXTUP_MEMORY_BUDGET: 4GiB
    mem_limit: 8g
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu, compute, utility]
