template <class T> __global__ void copy(const T* in, T* out) { out[threadIdx.x] = in[threadIdx.x]; }
