"""The shipped sampling and routing steps in eager PyTorch, written to keep the GPU busy: nothing is read back."""

import torch


def sample(operation, probs, uniforms, slots, top_p, end_ids, skip, top_k=None):
    slots, count = slots.long(), len(end_ids)
    ids, lengths = (torch.zeros(shape, dtype=torch.long, device="cuda") for shape in ((count, 1), count))
    log_probs, totals = (torch.zeros(shape, device="cuda") for shape in ((1, count), count))
    finished, place = torch.zeros_like(skip), torch.zeros_like(slots)

    def step():
        values, tokens = probs[0].topk(operation.k) if operation.k else probs[0].sort(descending=True, stable=True)
        sums, targets = values.cumsum(1, dtype=torch.float32), uniforms[0] * top_p[slots]
        if operation.k:
            targets = targets * sums[:, -1]
        rank = torch.searchsorted(sums, targets[:, None]).clamp_(max=sums.shape[1] - 1)
        live = ~(skip[slots] | finished[slots])
        token, log_prob = tokens.gather(1, rank)[:, 0], values.gather(1, rank)[:, 0].log() * live
        ended = token == end_ids[slots]
        ids[slots, place], log_probs[place, slots] = token * live, log_prob
        totals[slots] += log_prob
        finished[slots] |= live & ended
        lengths[slots] += live & ~ended
        return ids

    return step, "ids"


def route(operation, scores, bias=None):
    tokens, experts, k, tile = operation.tokens, operation.experts, operation.k, operation.tile
    pairs = torch.arange(tokens * k, device="cuda")

    def select():
        if bias is None:
            values, ids = scores.topk(k)
            return ids, values.float().softmax(-1)
        shares = scores.sigmoid()
        keys = (shares + bias).view(tokens, operation.groups, -1)
        best = keys.topk(2).values.sum(-1).topk(operation.kept_groups).indices
        dropped = torch.ones(keys.shape[:2], dtype=torch.bool, device="cuda").scatter_(1, best, False)
        ids = keys.masked_fill(dropped[..., None], -torch.inf).view(tokens, experts).topk(k).indices
        weights = shares.gather(1, ids)
        return ids, operation.scale * weights / weights.sum(-1, keepdim=True)

    def step():
        chosen = select()[0].flatten()
        counts = torch.zeros(experts, dtype=torch.long, device="cuda").scatter_add_(0, chosen, torch.ones_like(chosen))
        tiles = (counts + tile - 1) // tile
        ends = tiles.cumsum(0)
        offsets = (ends - tiles) * tile
        by_expert, order = chosen.int().sort(stable=True)
        rows = (offsets - counts.cumsum(0) + counts)[by_expert] + pairs
        torch.empty_like(pairs).scatter_(0, order, rows)
        torch.empty(tokens * k + experts * (tile - 1), dtype=torch.long, device="cuda").scatter_(0, rows, order // k)
        ctas = pairs[: tokens * k // tile + experts]
        owners = torch.searchsorted(ends, ctas, right=True).clamp_max(experts - 1)
        torch.minimum((ctas + 1) * tile, (offsets + counts)[owners])
        return counts

    return step, "counts"
