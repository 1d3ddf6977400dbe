#include <cuda_fp16.h>

// out = a * x + y, computed in float and rounded once.
template <class T>
__global__ void axpy(float a, const T* x, const T* y, T* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = T(a * float(x[i]) + float(y[i]));
}
