# Events, beside a plain entity: python train.py --config configs/tasks/event.yaml
# The sample has eight texts. It shows the format, and is too small for a useful model.
train_path: data/tasks/event.jsonl
encoder: ernie-3.0-mini-zh
save_dir: runs/event
schema:
  - 公司
  - 收购触发词: [收购方, 被收购方, 时间]
  - 发布触发词: [发布方, 产品, 时间]
