import numpy as np


def row_sums(rows):
    return rows.sum(axis=1).astype(np.float32)
