// libcudart for a card that computes nothing: its memory is the host's, and its kernels return at once.
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "card.h"
#include "driver_types.h"

// Copies below this may be shapes, and are real. Weights would count as the host's memory.
#define SMALL_BYTES 256
#define WEIGHT_BYTES (256 << 10)

struct card null_cuda;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct { void *at; size_t bytes; } blocks[65536];
static int block_count;
static __thread int last_error;

static int capability(void) { return setting("NULL_CUDA_SM", 90); }

int cudaMalloc(void **at, size_t bytes) {
    if (bytes > free_bytes()) return cudaErrorMemoryAllocation;
    *at = mmap(0, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    pthread_mutex_lock(&lock);
    blocks[block_count].at = *at;
    blocks[block_count++].bytes = bytes;
    size_t held = (null_cuda.allocated += bytes) + null_cuda.context;
    if (held > null_cuda.peak) null_cuda.peak = held;
    pthread_mutex_unlock(&lock);
    return 0;
}

int cudaFree(void *at) {
    pthread_mutex_lock(&lock);
    for (int i = 0; i < block_count; i++) {
        if (blocks[i].at != at) continue;
        munmap(at, blocks[i].bytes + 1);
        null_cuda.allocated -= blocks[i].bytes;
        blocks[i] = blocks[--block_count];
        break;
    }
    pthread_mutex_unlock(&lock);
    return lost();
}

int cudaMallocHost(void **at, size_t bytes) { return posix_memalign(at, 256, bytes); }
int cudaHostAlloc(void **at, size_t bytes, int flags) { return cudaMallocHost(at, bytes); }
int cudaFreeHost(void *at) { free(at); return lost(); }
int cudaStreamSynchronize() { return lost(); }
int cudaStreamDestroy() { return lost(); }
int cudaEventDestroy() { return lost(); }

static void report(void) {
    FILE *out = getenv("NULL_CUDA_REPORT") ? fopen(getenv("NULL_CUDA_REPORT"), "a") : 0;
    if (!out) return;
    fprintf(out, "{\"pid\": %d, \"peak\": %zu, \"to_host\": %zu, \"to_device\": %zu, \"launches\": %zu, \"tf32_handles\": %zu}\n",
            getpid(), null_cuda.peak, null_cuda.to_host, null_cuda.to_device, null_cuda.launches, null_cuda.tf32_handles);
    fclose(out);
}

static void copy_to_host(void *to, void *from, size_t bytes) {
    size_t ones_bytes = setting("NULL_CUDA_ONES_BYTES", 0);
    if ((null_cuda.to_host += bytes) <= ones_bytes) {
        for (size_t i = 0; i < bytes / sizeof(float); i++) ((float *)to)[i] = 1;
    } else if (bytes < SMALL_BYTES) {
        memcpy(to, from, bytes);
    } else {
        // Finite as fp32 and as fp16.
        for (size_t i = 0; i < bytes / 2; i++) ((unsigned short *)to)[i] = 0x3c00 | (random() & 0x83ff);
    }
    report();
}

int cudaMemcpy(void *to, void *from, size_t bytes, int kind) {
    if (kind == cudaMemcpyHostToDevice) null_cuda.to_device += bytes;
    if (kind == cudaMemcpyDeviceToHost) {
        copy_to_host(to, from, bytes);
    } else if (bytes < (kind == cudaMemcpyDeviceToDevice ? SMALL_BYTES : WEIGHT_BYTES)) {
        memcpy(to, from, bytes);
    }
    return lost();
}
int cudaMemcpyAsync(void *to, void *from, size_t bytes, int kind, void *stream) { return cudaMemcpy(to, from, bytes, kind); }

int cudaGetDeviceCount(int *count) { *count = 1; return 0; }
int cudaGetDevice(int *device) { *device = 0; return 0; }
int cudaRuntimeGetVersion(int *version) { *version = 13000; return 0; }
int cudaDriverGetVersion(int *version) { *version = 13000; return 0; }
int cudaMemGetInfo(size_t *unused, size_t *total) { *total = CARD_BYTES; *unused = free_bytes(); return 0; }

int cudaGetDeviceProperties(struct cudaDeviceProp *card, int device) {
    *card = (struct cudaDeviceProp){
        .name = "Null", .major = capability() / 10, .minor = capability() % 10, .totalGlobalMem = CARD_BYTES,
        .warpSize = 32, .multiProcessorCount = 132, .maxThreadsPerBlock = 1024, .maxThreadsPerMultiProcessor = 2048,
        .sharedMemPerBlock = 49152, .sharedMemPerBlockOptin = 232448, .sharedMemPerMultiprocessor = 232448,
        .maxThreadsDim = {1024, 1024, 64}, .maxGridSize = {2147483647, 65535, 65535},
    };
    return 0;
}

int cudaDeviceGetAttribute(int *value, int attribute, int device) {
    switch (attribute) {
        case cudaDevAttrComputeCapabilityMajor: *value = capability() / 10; break;
        case cudaDevAttrComputeCapabilityMinor: *value = capability() % 10; break;
        case cudaDevAttrWarpSize: *value = 32; break;
        case cudaDevAttrMultiProcessorCount: *value = 132; break;
        default: *value = 1024;
    }
    return 0;
}

MAKES_HANDLE(cudaStreamCreate) MAKES_HANDLE(cudaStreamCreateWithFlags) MAKES_HANDLE(cudaStreamCreateWithPriority)
MAKES_HANDLE(cudaEventCreate) MAKES_HANDLE(cudaEventCreateWithFlags) MAKES_HANDLE(__cudaGetKernel)
void *__cudaRegisterFatBinary() { return calloc(1, 64); }
int cudaStreamIsCapturing(void *stream, int *status) { *status = 0; return 0; }
int cudaLaunchHostFunc(void *stream, void (*call)(void *), void *data) { call(data); return 0; }

// ONNX Runtime's wheel has no code for cards under 7.5, nor for 10.x.
int cudaLaunchKernel() {
    if (setting("NULL_CUDA_CRASH", 0)) _exit(134);
    null_cuda.launches++;
    return last_error = capability() < 75 || capability() / 10 == 10 ? cudaErrorNoKernelImageForDevice : 0;
}
int __cudaLaunchKernel() { return cudaLaunchKernel(); }
int cudaPeekAtLastError() { return last_error; }
int cudaGetLastError() { int error = last_error; last_error = 0; return error; }
const char *cudaGetErrorString(int error) {
    switch (error) {
        case cudaErrorMemoryAllocation: return "out of memory";
        case cudaErrorNoKernelImageForDevice: return "no kernel image is available for execution on the device";
        case cudaErrorIllegalAddress: return "an illegal memory access was encountered";
        default: return "no error";
    }
}
const char *cudaGetErrorName(int error) { return error ? "cudaError" : "cudaSuccess"; }
