# The whole pipeline in English, on the demo's data: uie-distill run --config configs/english.yaml

gold_path: data/demo/gold.jsonl          # your annotations
dev_path: data/demo/dev.jsonl            # without these two, a tenth each of the gold texts
test_path: data/demo/test.jsonl
unlabeled_path: data/demo/unlabeled.txt  # raw texts, one a line
schema: data/demo/schema.json            # without it, every label of the annotations
save_dir: runs/english

model_path: FacebookAI/roberta-base  # a plain encoder, which is fine-tuned as a one-pass teacher

encoder: sentence-transformers/all-MiniLM-L6-v2  # the student
train:
  link_head: pair  # to deploy with Taskflow instead: `train: configs/taskflow.yaml`
