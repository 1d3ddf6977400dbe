template <class T> __global__ void scale(T* x, int rounds);

void launch_scale(int* x, int blocks, int threads, int rounds) { scale<int><<<blocks, threads>>>(x, rounds); }
