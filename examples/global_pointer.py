"""The criterion on PaddleNLP's own GlobalPointer model. The encoder is tiny and random, so nothing is downloaded."""

from uie_distill.criterion import Criterion  # isort: skip  (first, for Paddle 2.6: see its imports)

import paddle
from paddlenlp.layers import GlobalPointerForEntityExtraction
from paddlenlp.transformers import ErnieConfig, ErnieModel

paddle.seed(0)
config = ErnieConfig(vocab_size=20, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64)
model = GlobalPointerForEntityExtraction(ErnieModel(config), {"entity2id": {"person": 0, "location": 1}})
optimizer = paddle.optimizer.AdamW(1e-2, parameters=model.parameters())
criterion = Criterion()

input_ids = paddle.to_tensor([[1, 5, 6, 7, 8, 2], [1, 9, 10, 2, 0, 0]])
# [text, class, label, (first token, last token)]. (0, 0) is padding, so the second text has no label.
labels = [[[[1, 2]], [[4, 4]]], [[[0, 0]], [[0, 0]]]]

for _ in range(60):
    (scores,) = model(input_ids, (input_ids > 0).astype("float32"))
    criterion(scores, labels).backward()
    optimizer.step()
    optimizer.clear_grad()

scores[:, :, 0, 0] = -1  # the padding cell was not trained
print("predictions (text, class, first, last):", paddle.nonzero(scores > 0).tolist())
