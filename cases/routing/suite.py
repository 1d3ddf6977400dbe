"""Mixture-of-experts routing: pick k experts for each token, weight them, and lay the pairs out for a grouped GEMM.

The parameter sets and their names follow TensorRT-LLM's routing tests; those tagged `added` cover what they leave out.
The numbers in each case are tokens, experts, k and the tile size.
"""

from dataclasses import replace

import numpy as np
from ml_dtypes import bfloat16
from routers import DeepSeekV3, Llama4, Renormalize, RenormalizeNaive

import goldenkit as gk

LARGE = ("large",)
FOUR_OF_8_GROUPS = {"groups": 8, "kept_groups": 4}


def second_of_two_ranks(case):
    return replace(case, start=case.experts // 2, local_count=case.experts // 2)


softmax_cases = {
    "Renormalize_Block": Renormalize(4, 128, 8, 256),
    "Renormalize_Cluster": Renormalize(10, 128, 8, 192),
    "Renormalize_Device": Renormalize(1000, 128, 8, 8),
    "Renormalize_BlockEP": second_of_two_ranks(Renormalize(4, 128, 8, 192, topk_input=True)),
    "Renormalize_ClusterEP": second_of_two_ranks(Renormalize(100, 128, 8, 256)),
    "Renormalize_ClusterTop4": Renormalize(200, 128, 4, 8, topk_input=True),
    "Renormalize_DeviceTop4": Renormalize(1000, 128, 4, 256, topk_input=True),
    "Renormalize_ClusterEPTop4": second_of_two_ranks(Renormalize(256, 128, 4, 8, topk_input=True)),
    "Renormalize_BlockLargeN": Renormalize(4, 512, 10, 256),
    "Renormalize_ClusterLargeN": Renormalize(100, 512, 10, 256),
    "Renormalize_DeviceLargeN": Renormalize(1000, 512, 10, 256, tags=LARGE),
    "RenormalizeNaive_Cluster": RenormalizeNaive(10, 128, 8, 256),
    "RenormalizeNaive_ClusterTop4": RenormalizeNaive(10, 128, 4, 8, topk_input=True),
}

sigmoid_cases = {
    **{
        f"Llama4_{name}{suffix}": Llama4(tokens, 128, 1, 8, topk_input=topk_input)
        for name, tokens in [("Warp", 3), ("Cluster", 10), ("Device", 300)]
        for suffix, topk_input in [("", False), ("TopKAsInput", True)]
    },
    "DeepSeekV3_Cluster": DeepSeekV3(1024, 256, 8, 256, **FOUR_OF_8_GROUPS, tags=LARGE),
    "DeepSeekV3_Cooperative": DeepSeekV3(1030, 256, 8, 256, **FOUR_OF_8_GROUPS, tags=LARGE),
    "DeepSeekV3_Device": DeepSeekV3(20300, 256, 8, 256, **FOUR_OF_8_GROUPS, tags=LARGE),
    "DeepSeekV3_Cluster384": DeepSeekV3(4, 384, 8, 256),
    "DeepSeekV3_Cooperative384": DeepSeekV3(1030, 384, 8, 256, tags=LARGE),
    "DeepSeekV3_Device384": DeepSeekV3(20300, 384, 8, 256, tags=LARGE),
    "DeepSeekV3_Cluster32": DeepSeekV3(4, 32, 8, 256, **FOUR_OF_8_GROUPS),
    "DeepSeekV3_CooperativeTop8": DeepSeekV3(1030, 32, 8, 256, **FOUR_OF_8_GROUPS, tags=LARGE),
    "DeepSeekV3_Cluster72": DeepSeekV3(4, 72, 6, 256),
    "DeepSeekV3_ClusterTopKAsInput": DeepSeekV3(1024, 256, 8, 192, **FOUR_OF_8_GROUPS, topk_input=True),
    "DeepSeekV3_ClusterTopKAsInput384": DeepSeekV3(1024, 384, 8, 256, topk_input=True),
    "DeepSeekV3_ClusterEP": second_of_two_ranks(DeepSeekV3(100, 256, 8, 192, **FOUR_OF_8_GROUPS)),
    "DeepSeekV3_ClusterEPTop2": second_of_two_ranks(DeepSeekV3(100, 256, 2, 192, **FOUR_OF_8_GROUPS)),
    "DeepSeekV3_ClusterTop2": DeepSeekV3(10, 256, 2, 256, **FOUR_OF_8_GROUPS),
    "DeepSeekV3_CooperativeTop2": DeepSeekV3(1030, 256, 2, 256, **FOUR_OF_8_GROUPS, tags=LARGE),
}

added_cases = {
    "Renormalize_ties_and_overflow": Renormalize(37, 100, 7, 4, mean=100.0),
    "Renormalize_every_expert": Renormalize(9, 5, 5, 3, dtype=np.float32, mean=-100.0, start=1),
    "Renormalize_limits": Renormalize(5, 1024, 32, 1),
    "Renormalize_first_of_three_ranks": Renormalize(41, 33, 3, 2, local_count=11),
    "Renormalize_strided": Renormalize(131, 45, 9, 7, start=5, local_count=6, stride_log2=2),
    "RenormalizeNaive_ties_and_overflow": RenormalizeNaive(37, 100, 7, 4, mean=100.0),
    "RenormalizeNaive_underflow": RenormalizeNaive(33, 19, 5, 3, dtype=np.float32, mean=-200.0),
    "Llama4_top3_strided": Llama4(67, 17, 3, 5, start=1, stride_log2=1),
    "DeepSeekV3_scaled": DeepSeekV3(50, 256, 8, 8, **FOUR_OF_8_GROUPS, scale=2.5),
    "DeepSeekV3_small_bias": DeepSeekV3(150, 256, 8, 4, **FOUR_OF_8_GROUPS, bias_spread=0.02),
    # Whole groups are chosen, so negative keys must beat the dropped groups.
    "DeepSeekV3_whole_groups": DeepSeekV3(21, 32, 16, 3, groups=2, kept_groups=1),
    "DeepSeekV3_32_groups_of_3": DeepSeekV3(61, 96, 6, 2, groups=32, kept_groups=5, bias_spread=0.1),
    "DeepSeekV3_no_groups": DeepSeekV3(13, 37, 4, 2, groups=0, kept_groups=0, scale=0.5, bias_spread=0.1),
}

suite = gk.Suite(
    "Routing",
    {
        **{
            f"{name}_{suffix}": replace(case, dtype=dtype)
            for name, case in softmax_cases.items()
            for suffix, dtype in [("float", np.float32), ("bf16", bfloat16)]
        },
        **sigmoid_cases,
        **{name: replace(case, tags=("added",)) for name, case in added_cases.items()},
    },
)
