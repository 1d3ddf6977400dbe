// Functions of every kind of name and parameter. They share a workspace, and `launch_scale` is in another file.
#include "scale.h"

struct Shape {
    int rows, columns;
    double by;
};

static float* workspace;

extern "C" size_t prepare(const Shape& shape, size_t& bytes) {
    cudaMalloc(&workspace, bytes = shape.rows * shape.columns * sizeof(float));
    return shape.rows;
}

template <class T> float step(const T* in, Shape shape, bool negated) {
    launch_scale(in, workspace, shape.rows * shape.columns, negated ? -shape.by : shape.by);
    return shape.by;
}

void finish(double*, size_t) {}

void finish(float* out, size_t bytes) {
    cudaMemcpy(out, workspace, bytes, cudaMemcpyDeviceToDevice);
    cudaFree(workspace);
}
