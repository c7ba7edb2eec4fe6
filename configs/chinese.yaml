# The whole pipeline in Chinese: uie-distill run --config configs/chinese.yaml

gold_path: my_data/doccano_ext.json         # your annotations; a tenth each is held out for dev and test
unlabeled_path: my_data/unlabeled_data.txt  # raw texts, one a line
# schema: {人物: [出生地, 作品]}            # without it, every label of the annotations
save_dir: runs/chinese

model_path: uie-base        # the teacher; a plain encoder, such as google-bert/bert-base-chinese, labels much faster
finetune: true              # or its options, such as {num_epochs: 10}; false uses the teacher as it is
synthetic_ratio: 10         # at most ten teacher texts for each gold text

encoder: ernie-3.0-mini-zh  # the student
train:
  link_head: pair           # to deploy with Taskflow instead: `train: configs/taskflow.yaml`
