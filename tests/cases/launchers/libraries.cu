// CUB's device-wide algorithms and Thrust, whose blocks hand results to each other through flags.
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <thrust/device_vector.h>
#include <thrust/sort.h>

// Writes the running sums of the sorted values, and then their total.
void sorted_sums(const int* in, int* out, int n) {
    thrust::device_vector<int> sorted(thrust::device_pointer_cast(in), thrust::device_pointer_cast(in) + n);
    thrust::sort(sorted.begin(), sorted.end());
    size_t for_scan, for_sum;
    cub::DeviceScan::InclusiveSum(nullptr, for_scan, in, out, n);
    cub::DeviceReduce::Sum(nullptr, for_sum, in, out, n);
    thrust::device_vector<char> workspace(for_scan + for_sum);
    const int* values = sorted.data().get();
    cub::DeviceScan::InclusiveSum(workspace.data().get(), for_scan, values, out, n);
    cub::DeviceReduce::Sum(workspace.data().get(), for_sum, in, out + n, n);
}
