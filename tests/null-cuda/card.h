// What the libraries of the card share. libcudart holds it.
#include <stdlib.h>

#define CARD_BYTES (80ul << 30)

struct card {
    size_t allocated, context, peak, to_host, to_device, launches, tf32_handles;
};
extern struct card null_cuda;

static inline long setting(const char *name, long usual) { return getenv(name) ? atol(getenv(name)) : usual; }

static inline size_t free_bytes(void) {
    size_t left = setting("NULL_CUDA_FREE_MIB", CARD_BYTES >> 20) << 20, held = null_cuda.allocated + null_cuda.context;
    return left > held ? left - held : 0;
}

// After a kernel's error, every call fails with cudaErrorIllegalAddress.
static inline int lost(void) { return null_cuda.to_host > setting("NULL_CUDA_LOST_AFTER_BYTES", 1l << 62) ? 700 : 0; }

#define MAKES_HANDLE(name) int name(void **handle) { *handle = malloc(8); return 0; }
