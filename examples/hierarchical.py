"""The criterion on a hierarchical multilabel classifier: a sample lists every node on the paths to its leaves."""

import numpy as np
import paddle

from uie_distill.criterion import Criterion

NODES = ["sport", "sport/tennis", "sport/chess", "science", "science/biology"]
PATHS = [[0, 1], [0, 2], [3, 4], [0, 2, 3], []]  # node indices; the last sample has no label

paddle.seed(0)
features = paddle.to_tensor(np.random.default_rng(0).normal(size=(len(PATHS), 16)), "float32")
model = paddle.nn.Linear(16, len(NODES))
optimizer = paddle.optimizer.AdamW(5e-2, parameters=model.parameters())
criterion = Criterion(mask_zero=False)  # index 0 is a real class here

for _ in range(100):
    criterion(model(features), PATHS).backward()
    optimizer.step()
    optimizer.clear_grad()

for scores in model(features).tolist():
    print([node for node, score in zip(NODES, scores, strict=True) if score > 0])
