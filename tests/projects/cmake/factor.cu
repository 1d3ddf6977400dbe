static __device__ int own = 2;
__device__ int offset = 1;
__device__ int factor() { return own; }
