# Relations, on three levels: python train.py --config configs/tasks/relation.yaml
# The sample has eight texts. It shows the format, and is too small for a useful model.
train_path: data/tasks/relation.jsonl
encoder: ernie-3.0-mini-zh
save_dir: runs/relation
schema:
  人物: [出生地, {作品: [发表时间]}]
