
template <class T>
cudaError_t launch_axpy(float a, const T* x, const T* y, T* out, int n, cudaStream_t stream) {
    constexpr int threads = 256;
    if (n > 0) axpy<<<(n + threads - 1) / threads, threads, 0, stream>>>(a, x, y, out, n);
    return cudaGetLastError();
}
