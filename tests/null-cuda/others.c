// The driver, NVML, cuBLAS and cuDNN of the same card. Each of those libraries is built from this file.
#include <string.h>

#include "card.h"

MAKES_HANDLE(cublasCreate_v2) MAKES_HANDLE(cublasLtCreate) MAKES_HANDLE(cudnnCreate)
int cublasSetMathMode(void *handle, int mode) { null_cuda.tf32_handles += mode == 3; return 0; }  // CUBLAS_TF32_TENSOR_OP_MATH
size_t cudnnGetVersion() { return 92900; }
int cudnnGetReductionWorkspaceSize(void *handle, void *op, void *in, void *out, size_t *bytes) { return *bytes = 0; }
int cudnnGetReductionIndicesSize(void *handle, void *op, void *in, void *out, size_t *bytes) { return *bytes = 0; }
const char *cudnnGetErrorString() { return "no error"; }

int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = 0; return ordinal ? 101 : 0; }
int cuDeviceGetPCIBusId(char *id, int room, int device) { strcpy(id, "0000:01:00.0"); return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    long capability = setting("NULL_CUDA_SM", 90);
    *value = attribute == 75 ? capability / 10 : attribute == 76 ? capability % 10 : 0;
    return 0;
}
int cuMemGetInfo_v2(size_t *unused, size_t *total) { *total = CARD_BYTES; *unused = free_bytes(); return lost(); }
int cuDevicePrimaryCtxRetain(void **context, int device) {
    size_t bytes = setting("NULL_CUDA_CONTEXT_MIB", 0) << 20;
    if (!null_cuda.context && bytes > free_bytes()) return 2;  // out of memory
    null_cuda.context = bytes;
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(char *id, void **device) { *device = (void *)1; return 0; }
int nvmlDeviceGetName(void *device, char *name, int room) { strcpy(name, "Null GPU"); return 0; }
int nvmlSystemGetCudaDriverVersion(int *version) { return cuDriverGetVersion(version); }
int nvmlSystemGetCudaDriverVersion_v2(int *version) { return cuDriverGetVersion(version); }
int nvmlDeviceGetMemoryInfo_v2(void *device, size_t *memory) {
    if (setting("NULL_CUDA_MIG", 0)) return 4;  // no permission, as in a container on a slice of a card
    memory[1] = CARD_BYTES, memory[2] = 0, memory[3] = free_bytes(), memory[4] = CARD_BYTES - memory[3];
    return 0;
}
