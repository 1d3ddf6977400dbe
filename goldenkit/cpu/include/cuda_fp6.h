#pragma once
#include "cuda_fp8.h"

#define __CUDA_FP6_TYPES_EXIST__
typedef unsigned char __nv_fp6_storage_t;
typedef unsigned short __nv_fp6x2_storage_t;
typedef unsigned __nv_fp6x4_storage_t;

namespace goldenkit {
using E2M3Codec = Narrow<2, 3, Specials::None>;
using E3M2Codec = Narrow<3, 2, Specials::None>;
}  // namespace goldenkit
GK_NARROW_FLOATS(6, e2m3, goldenkit::E2M3Codec)
GK_NARROW_FLOATS(6, e3m2, goldenkit::E3M2Codec)
