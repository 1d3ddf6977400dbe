#include <cuda_bf16.h>

// One block for each query, one thread for each of its `width` output elements. Shared memory holds `length` floats.
// As in flash attention, the weights are rounded to bfloat16 before they meet the values.
__global__ void causal_attention(const nv_bfloat16* q, const nv_bfloat16* k, const nv_bfloat16* v, nv_bfloat16* out, int width) {
    extern __shared__ float scores[];
    int query = blockIdx.x, keys = query + 1;
    for (int key = threadIdx.x; key < keys; key += blockDim.x) {
        float dot = 0.0f;
        for (int i = 0; i < width; ++i) dot += float(q[query * width + i]) * float(k[key * width + i]);
        scores[key] = dot * rsqrtf(width);
    }
    __syncthreads();

    float peak = -INFINITY, total = 0.0f, sum = 0.0f;
    for (int key = 0; key < keys; ++key) peak = fmaxf(peak, scores[key]);
    for (int key = 0; key < keys; ++key) {
        float weight = __expf(scores[key] - peak);
        total += weight;
        sum += float(nv_bfloat16(weight)) * float(v[key * width + threadIdx.x]);
    }
    out[query * width + threadIdx.x] = sum / total;
}
