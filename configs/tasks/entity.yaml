# Entities: python train.py --config configs/tasks/entity.yaml
# The sample has eight texts. It shows the format, and is too small for a useful model.
train_path: data/tasks/entity.jsonl
encoder: ernie-3.0-mini-zh
save_dir: runs/entity
schema: [时间, 机构, 地点]
