"""The criterion on a span extractor over a `transformers` encoder: pip install torch transformers.

The encoder is tiny and random, so nothing is downloaded. For real data, use AutoModel.from_pretrained and its tokenizer.
"""

import torch
from transformers import BertConfig, BertModel

from uie_distill.criterion import Criterion

CLASSES = ["person", "location"]
TEXTS = ["Marie Curie worked in Paris", "It rained all day"]
# [text][class] is a list of (first token, last token), of any length. Token 0 is [CLS]. The second text has no label.
LABELS = [[[(1, 2)], [(5, 5)]], [[], []]]


class SpanExtractor(torch.nn.Module):
    def __init__(self, encoder: BertModel, class_count: int, head_size: int = 16) -> None:
        super().__init__()
        self.encoder = encoder
        self.split_sizes = [head_size, head_size, class_count, class_count]
        self.projection = torch.nn.Linear(encoder.config.hidden_size, sum(self.split_sizes))

    def forward(self, input_ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return pair [B, L, L], row [B, L, C] and col [B, L, C], whose sum is the score of each span and class."""
        hidden = self.encoder(input_ids, attention_mask=input_ids > 0).last_hidden_state
        query, key, row, col = self.projection(hidden).split(self.split_sizes, dim=-1)
        return query @ key.mT / key.shape[-1] ** 0.5, row, col


torch.manual_seed(0)
vocabulary = ["[PAD]", "[CLS]", *" ".join(TEXTS).split()]
tokens = [["[CLS]", *text.split()] for text in TEXTS]
sequences = [torch.tensor([vocabulary.index(token) for token in text_tokens]) for text_tokens in tokens]
input_ids = torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True)
lengths = [len(text_tokens) for text_tokens in tokens]

config = BertConfig(
    vocab_size=len(vocabulary), hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64
)
model = SpanExtractor(BertModel(config), len(CLASSES))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
criterion = Criterion()

for _ in range(60):
    pair, row, col = model(input_ids)
    criterion.factored(pair, row, col, LABELS, lengths=lengths, triangular=True).backward()
    optimizer.step()
    optimizer.zero_grad()

pair, row, col = model.eval()(input_ids)
scores = pair[:, None] + row.mT[:, :, :, None] + col.mT[:, :, None, :]  # [B, C, L, L]
for text, text_tokens, text_scores in zip(TEXTS, tokens, scores, strict=True):
    spans = [
        (CLASSES[class_index], " ".join(text_tokens[first : last + 1]))
        for class_index, first, last in (text_scores > 0).nonzero().tolist()
        if 0 < first <= last < len(text_tokens)  # the loss does not train cells outside its mask
    ]
    print(f"{text}: {spans}")
