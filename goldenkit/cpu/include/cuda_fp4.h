#pragma once
#include "cuda_fp6.h"

#define __CUDA_FP4_TYPES_EXIST__
typedef unsigned char __nv_fp4_storage_t;
typedef unsigned char __nv_fp4x2_storage_t;
typedef unsigned short __nv_fp4x4_storage_t;

namespace goldenkit {
using E2M1Codec = Narrow<2, 1, Specials::None, 4>;
}
GK_NARROW_FLOATS(4, e2m1, goldenkit::E2M1Codec)
