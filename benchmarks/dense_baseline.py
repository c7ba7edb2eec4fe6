"""UIE Slim's method in PyTorch: a `transformers` BERT, shuffled and padded batches, and dense scores [B, C, L, L]."""

import time
from collections import defaultdict
from dataclasses import asdict
from itertools import batched, cycle, islice

import numpy as np
import torch
from transformers import BertConfig, BertModel

HEAD_SIZE = 64
MASKED_SCORE = -1e12


class DensePointer(torch.nn.Module):
    def __init__(self, width, class_count, is_entity_head):
        super().__init__()
        self.projection = torch.nn.Linear(width, 2 * HEAD_SIZE)
        self.class_biases = torch.nn.Linear(2 * HEAD_SIZE, 2 * class_count)
        self.is_entity_head = is_entity_head

    def forward(self, hidden, is_token):
        projected = self.projection(hidden)
        query, key = projected[..., ::2], projected[..., 1::2]
        if self.is_entity_head:
            query, key = rotate(query), rotate(key)
        biases = self.class_biases(projected).transpose(1, 2) / 2
        scores = (query @ key.mT / HEAD_SIZE**0.5)[:, None] + biases[:, ::2, None] + biases[:, 1::2, :, None]
        is_cell = is_token[:, None, :, None] & is_token[:, None, None]
        return scores.masked_fill(~(is_cell.triu() if self.is_entity_head else is_cell), MASKED_SCORE)


def rotate(x):
    frequencies = 10000 ** (-torch.arange(0, HEAD_SIZE, 2, device=x.device) / HEAD_SIZE)
    angles = (torch.arange(x.shape[1], device=x.device)[:, None] * frequencies).repeat_interleave(2, -1)
    turned = torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
    return x * angles.cos() + turned * angles.sin()


def compute_sparse_loss(scores, labels):
    """The sum over all cells, less the positives. `labels` [B, C, K, 2] are padded with zeros."""
    flat_scores = scores.flatten(2)
    picked = flat_scores.gather(2, labels[..., 0] * scores.shape[-1] + labels[..., 1])
    is_label = labels.sum(-1) > 0
    zeros = torch.zeros_like(flat_scores[..., :1])
    all_loss = torch.cat([flat_scores, zeros], -1).logsumexp(-1)
    positive_share = (is_label * (picked - all_loss[..., None]).exp()).sum(-1)
    positive_loss = torch.cat([(-picked).masked_fill(~is_label, MASKED_SCORE), zeros], -1).logsumexp(-1)
    return (positive_loss + all_loss + (1 - positive_share).clamp(0.1, 1).log()).sum(1).mean()


def pad_labels(cells_by_sample, class_count):
    """Convert each sample's (class, row, column) to labels [B, C, K, 2]."""
    cells_by_key = defaultdict(list)
    for sample_index, cells in enumerate(cells_by_sample):
        for class_index, row, column in cells:
            cells_by_key[sample_index, class_index].append((row, column))
    labels = np.zeros((len(cells_by_sample), class_count, max(map(len, cells_by_key.values()), default=1), 2), np.int64)
    for (sample_index, class_index), cells in cells_by_key.items():
        labels[sample_index, class_index, : len(cells)] = cells
    return labels


def collate(samples, schema):
    """Return the padded ids, and the labels of the three heads."""
    ids = np.zeros((len(samples), max(len(sample.ids) for sample in samples)), np.int64)
    for row, sample in zip(ids, samples, strict=True):
        row[: len(sample.ids)] = sample.ids
    firsts = [[(link.label, link.subject_first, link.object_first) for link in sample.relations] for sample in samples]
    lasts = [[(link.label, link.subject_last, link.object_last) for link in sample.relations] for sample in samples]
    entity_labels = pad_labels([sample.spans for sample in samples], len(schema.types))
    return ids, entity_labels, pad_labels(firsts, len(schema.predicates)), pad_labels(lasts, len(schema.predicates))


def measure_training(config, schema, samples, batch_size, precision, step_count):
    """Return the texts a second on the GPU. The batches are collated before the clock starts."""
    encoder = BertModel(BertConfig(**asdict(config)), add_pooling_layer=False)
    class_counts = (len(schema.types), len(schema.predicates), len(schema.predicates))
    heads = [DensePointer(config.hidden_size, count, index == 0) for index, count in enumerate(class_counts)]
    model = torch.nn.ModuleList([encoder, *heads]).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), 3e-5)
    shuffled = (samples[index] for index in cycle(np.random.default_rng(0).permutation(len(samples))))
    batches = [collate(batch, schema) for batch in islice(batched(shuffled, batch_size), step_count)]

    def run_steps(batches):
        for batch in batches:
            ids, *labels = (torch.from_numpy(array).cuda() for array in batch)
            with torch.autocast("cuda", torch.bfloat16, enabled=precision == "bfloat16"):
                hidden = encoder(ids, attention_mask=ids > 0).last_hidden_state
                losses = [
                    compute_sparse_loss(head(hidden, ids > 0), cells) for head, cells in zip(heads, labels, strict=True)
                ]
            (sum(losses) / 3).backward()
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.synchronize()

    run_steps(batches)  # the first pass selects the kernels for each shape
    start = time.perf_counter()
    run_steps(batches)
    return batch_size * step_count / (time.perf_counter() - start)
