// Evaluates CUDA's built-in functions on awkward values. Each PUT fills one row of the output.
#include <cuda_fp4.h>

#define ALL 0xffffffff
#define PUT(...) put(out, row, __VA_ARGS__)
#define UPDATE(T, first, ...) { T* cell = (T*)(cells + i); *cell = first; PUT(__VA_ARGS__); PUT(*cell); }

template <class T> __device__ void put(double* out, int& row, T value) { out[row++ * 64 + threadIdx.x] = double(value); }
// A double cannot hold 64 bits, so they are folded to 52.
__device__ void put(double* out, int& row, unsigned long long value) { put(out, row, double((value ^ value >> 52) << 12 >> 12)); }
__device__ void put(double* out, int& row, long long value) { put(out, row, (unsigned long long)value); }

// As templates, they are compiled only when asked for.
#define KERNEL(NAME) template <int = 0> __global__ void NAME(const float4* reals, const int4* integers, long long* cells, double* out)
// x and y are awkward, s and t ordinary.
#define VALUES                                                                      \
    int i = threadIdx.x, row = 0, all = 0;                                          \
    int p = integers[i].x, q = integers[i].y, r = integers[i].z;                    \
    long long w = (unsigned long long)p << 32 | unsigned(integers[i].w);            \
    float x = reals[i].x, y = reals[i].y, s = reals[i].z, t = reals[i].w;           \
    double d = __dmul_rn(x, 1.0000000001);                                          \
    half h = x, g = y;                                                              \
    nv_bfloat16 b = x, c = y;                                                       \
    half2 h2 = __floats2half2_rn(x, y);                                             \
    nv_bfloat162 b2 = __floats2bfloat162_rn(x, y)

KERNEL(integers) {
    VALUES;
    PUT(__popc(p)); PUT(__popcll(w)); PUT(__clz(p)); PUT(__clzll(w)); PUT(__ffs(p)); PUT(__ffsll(w)); PUT(__brev(p));
    PUT(__brevll(w)); PUT(__byte_perm(p, q, r & 0x7777)); PUT(__fns(p, q & 31, r % 5));
    PUT(__funnelshift_l(p, q, r & 63)); PUT(__funnelshift_lc(p, q, r & 63)); PUT(__funnelshift_r(p, q, r & 63));
    PUT(__funnelshift_rc(p, q, r & 63));
    PUT(__mul24(p, q)); PUT(__umul24(p, q)); PUT(__mulhi(p, q)); PUT(__umulhi(p, q)); PUT(__mul64hi(w, ~w));
    PUT(__umul64hi(w, ~w)); PUT(__rhadd(p, q)); PUT(__uhadd(p, q)); PUT(__urhadd(p, q)); PUT(__sad(p, q, r));
    PUT(__usad(p, q, r));
    PUT(min(p, q)); PUT(max(p, unsigned(q))); PUT(min(w, 5ll)); PUT(abs(p / 2)); PUT(__dp4a(p, q, r));
    PUT(__dp4a(unsigned(p), unsigned(q), unsigned(r))); PUT(__dp2a_lo(p, q, r));
    PUT(__dp2a_hi(unsigned(p), unsigned(q), unsigned(r)));
    PUT(__vadd2(p, q)); PUT(__vsub4(p, q)); PUT(__vaddss2(p, q)); PUT(__vaddus4(p, q)); PUT(__vsubss4(p, q));
    PUT(__vsubus2(p, q)); PUT(__vabsdiffs2(p, q)); PUT(__vabsdiffu4(p, q)); PUT(__vmins4(p, q)); PUT(__vmaxu2(p, q));
    PUT(__vcmpeq4(p, q)); PUT(__vcmpne2(p, q)); PUT(__vcmplts4(p, q)); PUT(__vcmpgeu2(p, q));
}

KERNEL(warps) {
    VALUES;
    PUT(__shfl_sync(ALL, p, q)); PUT(__shfl_sync(ALL, w, q, 8)); PUT(__shfl_up_sync(ALL, x, 3));
    PUT(__shfl_up_sync(ALL, p, 3, 8)); PUT(__shfl_down_sync(ALL, d, 5)); PUT(__shfl_down_sync(ALL, p, 5, 16));
    PUT(__shfl_xor_sync(ALL, p, 7)); PUT(__shfl_xor_sync(ALL, p, 9, 8)); PUT(__shfl_xor_sync(ALL, h, 1));
    PUT(__shfl_down_sync(ALL, b2, 1).y);
    PUT(__ballot_sync(ALL, p < 0)); PUT(__all_sync(ALL, p)); PUT(__any_sync(ALL, !p)); PUT(__uni_sync(ALL, i < 40));
    PUT(__match_any_sync(ALL, p & 3)); PUT(__match_all_sync(ALL, i / 48, &all)); PUT(all);
    PUT(__ballot_sync(i % 32 < 16 ? 0xffff : 0xffff0000, q < 0));
    PUT(__reduce_add_sync(ALL, p)); PUT(__reduce_min_sync(ALL, p)); PUT(__reduce_max_sync(ALL, unsigned(p)));
    PUT(__reduce_and_sync(ALL, p | 0xff0u)); PUT(__reduce_or_sync(ALL, p & 0xff0u));
    PUT(__reduce_xor_sync(ALL, unsigned(p)));
    PUT(__syncthreads_count(p < 0)); PUT(__syncthreads_and(p)); PUT(__syncthreads_and(1)); PUT(__syncthreads_or(!p));
}

KERNEL(atomics) {
    VALUES;
    UPDATE(int, p, atomicAdd(cell, q));
    UPDATE(int, p, atomicSub(cell, q));
    UPDATE(int, p, atomicMin(cell, q));
    UPDATE(unsigned, p, atomicMax(cell, q));
    UPDATE(unsigned, p & 7, atomicInc(cell, q & 7));
    UPDATE(unsigned, p & 7, atomicDec(cell, q & 7));
    UPDATE(int, p, atomicAnd(cell, q));
    UPDATE(int, p, atomicOr_block(cell, q));
    UPDATE(int, p, atomicXor_system(cell, q));
    UPDATE(int, p & 1, atomicCAS(cell, q & 1, r));
    UPDATE(long long, w, atomicMin(cell, 7ll));
    UPDATE(unsigned long long, w, atomicAdd(cell, 9ull));
    UPDATE(float, x, atomicExch(cell, y));
    UPDATE(float, s, atomicAdd(cell, t));
    UPDATE(double, d, atomicAdd(cell, 0.1));
    UPDATE(half, h, atomicAdd(cell, g));
    UPDATE(nv_bfloat16, b, atomicAdd(cell, c));
}

KERNEL(floats) {
    VALUES;
    PUT(fabsf(x)); PUT(floorf(x)); PUT(ceilf(x)); PUT(truncf(x)); PUT(rintf(x)); PUT(roundf(x)); PUT(nearbyintf(x));
    PUT(sqrtf(x)); PUT(logbf(x)); PUT(isnan(x)); PUT(isinf(x)); PUT(isfinite(x)); PUT(__saturatef(x));
    PUT(fminf(x, y)); PUT(fmaxf(x, y)); PUT(min(x, y)); PUT(max(x, y)); PUT(fmodf(x, y)); PUT(remainderf(x, y));
    PUT(fdimf(x, y)); PUT(nextafterf(x, y)); PUT(copysignf(x, s)); PUT(fmaf(x, y, s)); PUT(ldexpf(x, r % 20));
    PUT(x / y); PUT(1 / fminf(0.0f * s, 0.0f * t)); PUT(1 / fmaxf(0.0f * s, 0.0f * t)); PUT(lroundf(s));
    PUT(llrintf(t)); PUT(__float_as_int(s)); PUT(__double2hiint(d == d ? d : 0));
    PUT(__fadd_rn(x, y)); PUT(__fsub_rn(x, s)); PUT(__fmul_rn(x, y)); PUT(__fdiv_rn(x, y)); PUT(__fmaf_rn(x, y, s));
    PUT(__fsqrt_rn(x)); PUT(__frcp_rn(x)); PUT(__dadd_rn(d, y)); PUT(__dmul_rn(d, y)); PUT(__float2int_rn(x));
    PUT(__float2uint_rn(x)); PUT(__float2ll_rn(x)); PUT(__float2ull_rn(x)); PUT(__double2int_rn(d));
    PUT(__double2uint_rn(d)); PUT(__double2ll_rn(d)); PUT(__int2float_rn(p)); PUT(__ull2float_rn(w));
    PUT(__ll2double_rn(w)); PUT(__double2float_rn(d));
    PUT(__fadd_rz(x, y)); PUT(__fsub_rz(x, s)); PUT(__fmul_rz(x, y)); PUT(__fdiv_rz(x, y)); PUT(__fmaf_rz(x, y, s));
    PUT(__fsqrt_rz(x)); PUT(__frcp_rz(x)); PUT(__dadd_rz(d, y)); PUT(__dmul_rz(d, y)); PUT(__float2int_rz(x));
    PUT(__float2uint_rz(x)); PUT(__float2ll_rz(x)); PUT(__float2ull_rz(x)); PUT(__double2int_rz(d));
    PUT(__double2uint_rz(d)); PUT(__double2ll_rz(d)); PUT(__int2float_rz(p)); PUT(__ull2float_rz(w));
    PUT(__ll2double_rz(w)); PUT(__double2float_rz(d));
    PUT(__fadd_rd(x, y)); PUT(__fsub_rd(x, s)); PUT(__fmul_rd(x, y)); PUT(__fdiv_rd(x, y)); PUT(__fmaf_rd(x, y, s));
    PUT(__fsqrt_rd(x)); PUT(__frcp_rd(x)); PUT(__dadd_rd(d, y)); PUT(__dmul_rd(d, y)); PUT(__float2int_rd(x));
    PUT(__float2uint_rd(x)); PUT(__float2ll_rd(x)); PUT(__float2ull_rd(x)); PUT(__double2int_rd(d));
    PUT(__double2uint_rd(d)); PUT(__double2ll_rd(d)); PUT(__int2float_rd(p)); PUT(__ull2float_rd(w));
    PUT(__ll2double_rd(w)); PUT(__double2float_rd(d));
    PUT(__fadd_ru(x, y)); PUT(__fsub_ru(x, s)); PUT(__fmul_ru(x, y)); PUT(__fdiv_ru(x, y)); PUT(__fmaf_ru(x, y, s));
    PUT(__fsqrt_ru(x)); PUT(__frcp_ru(x)); PUT(__dadd_ru(d, y)); PUT(__dmul_ru(d, y)); PUT(__float2int_ru(x));
    PUT(__float2uint_ru(x)); PUT(__float2ll_ru(x)); PUT(__float2ull_ru(x)); PUT(__double2int_ru(d));
    PUT(__double2uint_ru(d)); PUT(__double2ll_ru(d)); PUT(__int2float_ru(p)); PUT(__ull2float_ru(w));
    PUT(__ll2double_ru(w)); PUT(__double2float_ru(d));
}

KERNEL(halves) {
    VALUES;
    PUT(__float2half_rn(x)); PUT(__half2int_rn(h)); PUT(__half2ushort_rn(h)); PUT(__int2half_rn(p >> 14));
    PUT(__float2half_rz(x)); PUT(__half2int_rz(h)); PUT(__half2ushort_rz(h)); PUT(__int2half_rz(p >> 14));
    PUT(__float2half_rd(x)); PUT(__half2int_rd(h)); PUT(__half2ushort_rd(h)); PUT(__int2half_rd(p >> 14));
    PUT(__float2half_ru(x)); PUT(__half2int_ru(h)); PUT(__half2ushort_ru(h)); PUT(__int2half_ru(p >> 14));
    PUT(__double2half(d)); PUT(h + g); PUT(h - g); PUT(h * g); PUT(-h); PUT(__habs(h)); PUT(__hadd_sat(h, g));
    PUT(__hfma(h, g, h)); PUT(__hfma_relu(h, g, g)); PUT(__hmin(h, g)); PUT(__hmax(h, g)); PUT(__hmax_nan(h, g));
    PUT(h < g); PUT(h == g); PUT(h != g); PUT(__hne(h, g)); PUT(__hgeu(h, g)); PUT(__hisnan(h)); PUT(__hisinf(h));
    PUT(hceil(h)); PUT(hrint(h)); PUT((h2 * h2).y); PUT(__hfma2(h2, h2, __lowhigh2highlow(h2)).x);
    PUT(__hlt2(h2, __lowhigh2highlow(h2)).x); PUT(__hbeq2(h2, h2)); PUT(__hge2_mask(h2, __lowhigh2highlow(h2)));
    PUT(__high2float(h2));
}

KERNEL(bfloats) {
    VALUES;
    PUT(__float2bfloat16_rn(x)); PUT(__bfloat162int_rn(b)); PUT(__bfloat162ushort_rn(b));
    PUT(__int2bfloat16_rn(p >> 14));
    PUT(__float2bfloat16_rz(x)); PUT(__bfloat162int_rz(b)); PUT(__bfloat162ushort_rz(b));
    PUT(__int2bfloat16_rz(p >> 14));
    PUT(__float2bfloat16_rd(x)); PUT(__bfloat162int_rd(b)); PUT(__bfloat162ushort_rd(b));
    PUT(__int2bfloat16_rd(p >> 14));
    PUT(__float2bfloat16_ru(x)); PUT(__bfloat162int_ru(b)); PUT(__bfloat162ushort_ru(b));
    PUT(__int2bfloat16_ru(p >> 14));
    PUT(__double2bfloat16(d)); PUT(b + c); PUT(b - c); PUT(b * c); PUT(-b); PUT(__habs(b)); PUT(__hadd_sat(b, c));
    PUT(__hfma(b, c, b)); PUT(__hfma_relu(b, c, c)); PUT(__hmin(b, c)); PUT(__hmax(b, c)); PUT(__hmax_nan(b, c));
    PUT(b < c); PUT(b == c); PUT(b != c); PUT(__hne(b, c)); PUT(__hgeu(b, c)); PUT(__hisnan(b)); PUT(__hisinf(b));
    PUT(hceil(b)); PUT(hrint(b)); PUT((b2 * b2).y); PUT(__hfma2(b2, b2, __lowhigh2highlow(b2)).x);
    PUT(__hlt2(b2, __lowhigh2highlow(b2)).x); PUT(__hbeq2(b2, b2)); PUT(__hge2_mask(b2, __lowhigh2highlow(b2)));
    PUT(__high2float(b2));
}

KERNEL(narrow_floats) {
    VALUES;
    PUT(__nv_fp8_e4m3(x == x ? x : 1).__x); PUT(__nv_fp8_e4m3(s).__x); PUT(__nv_fp8_e5m2(x == x ? x : 1).__x);
    PUT(__nv_fp8_e5m2(s).__x); PUT(__nv_fp6_e2m3(x == x ? x : 1).__x); PUT(__nv_fp6_e2m3(s).__x);
    PUT(__nv_fp6_e3m2(x == x ? x : 1).__x); PUT(__nv_fp6_e3m2(s).__x); PUT(__nv_fp4_e2m1(x == x ? x : 1).__x);
    PUT(__nv_fp4_e2m1(s).__x); PUT(__nv_fp8_e8m0(x == x ? x : 1).__x); PUT(__nv_fp8_e8m0(s).__x);
    PUT(float(__nv_fp8_e4m3(h))); PUT(float(__nv_fp8_e5m2(b))); PUT(float(__nv_fp8_e4m3(d)));
    PUT(float(__nv_fp8_e4m3(p % 500))); PUT(float(__nv_fp4_e2m1(x))); PUT(float(__nv_fp8_e8m0(x)));
    PUT(__nv_fp8x2_e4m3(make_float2(s, t)).__x); PUT(__nv_fp8x4_e5m2(make_float4(s, t, -s, 1)).__x);
    PUT(float4(__nv_fp8x4_e4m3(h2, h2)).w); PUT(__nv_fp4x2_e2m1(make_float2(s, t)).__x);
    PUT(half(__nv_cvt_fp8_to_halfraw(__nv_cvt_float_to_fp8(x, __NV_NOSAT, __NV_E4M3), __NV_E4M3)));
    PUT(half(__nv_cvt_fp8_to_halfraw(__nv_cvt_float_to_fp8(x, __NV_NOSAT, __NV_E5M2), __NV_E5M2)));
    PUT(half(__nv_cvt_fp8_to_halfraw(p, __NV_E4M3))); PUT(half(__nv_cvt_fp8_to_halfraw(p, __NV_E5M2)));
}

KERNEL(maths) {
    VALUES;
    PUT(acosf(s)); PUT(acoshf(s)); PUT(asinf(s)); PUT(asinhf(s)); PUT(atanf(s)); PUT(atanhf(s)); PUT(cbrtf(s));
    PUT(cosf(s)); PUT(coshf(s)); PUT(cospif(s)); PUT(erff(s)); PUT(erfcf(s)); PUT(erfinvf(s)); PUT(erfcinvf(s));
    PUT(expf(s)); PUT(exp2f(s)); PUT(exp10f(s)); PUT(expm1f(s)); PUT(logf(s)); PUT(log10f(s)); PUT(log1pf(s));
    PUT(log2f(s)); PUT(normcdff(s)); PUT(normcdfinvf(s)); PUT(rcbrtf(s)); PUT(rsqrtf(s)); PUT(sinf(s)); PUT(sinhf(s));
    PUT(sinpif(s)); PUT(tanf(s)); PUT(tanhf(s)); PUT(tgammaf(s)); PUT(lgammaf(s));
    PUT(atan2f(s, t)); PUT(hypotf(s, t)); PUT(rhypotf(s, t)); PUT(powf(s, t)); PUT(__fdividef(s, t));
    PUT(norm3df(s, t, 1)); PUT(pow(s, 3)); PUT(exp(double(s))); PUT(erfinv(double(s))); PUT(rsqrt(double(s)));
    PUT(sqrt(0.1 * i)); PUT(expf(x)); PUT(logf(x)); PUT(tanhf(x)); PUT(rsqrtf(x));
    PUT(__expf(s)); PUT(__exp10f(s)); PUT(__logf(s)); PUT(__log2f(s)); PUT(__log10f(s)); PUT(__sinf(s)); PUT(__cosf(s));
    PUT(__powf(fabsf(s), t)); PUT(__frsqrt_rn(s));
}

KERNEL(half_maths) {
    VALUES;
    PUT(hsqrt(half(s))); PUT(hrsqrt(half(s))); PUT(hrcp(half(s))); PUT(hexp(half(s))); PUT(hexp2(half(s)));
    PUT(hlog(half(s))); PUT(hlog2(half(s))); PUT(hsin(half(s))); PUT(hcos(half(s))); PUT(hsqrt(nv_bfloat16(s)));
    PUT(hrsqrt(nv_bfloat16(s))); PUT(hrcp(nv_bfloat16(s))); PUT(hexp(nv_bfloat16(s))); PUT(hexp2(nv_bfloat16(s)));
    PUT(hlog(nv_bfloat16(s))); PUT(hlog2(nv_bfloat16(s))); PUT(hsin(nv_bfloat16(s))); PUT(hcos(nv_bfloat16(s)));
    PUT(half(s) / half(t)); PUT(nv_bfloat16(s) / nv_bfloat16(t)); PUT(h2exp(half2(s, t)).y);
}
