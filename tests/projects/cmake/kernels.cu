static __device__ int own = 100;
extern __device__ int offset;
__device__ int factor();

template <class T> __global__ void scale(T* x, int rounds) {
    for (int i = 0; i < rounds; ++i) x[threadIdx.x] = factor() * x[threadIdx.x] + offset + own;
}
template __global__ void scale<int>(int*, int);
