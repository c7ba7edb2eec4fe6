# A student that PaddleNLP's Taskflow runs, from any WordPiece encoder:
#   python train.py --config configs/taskflow.yaml --train_path ... --dev_path ... --encoder ...
#   uie-distill export --model_path checkpoint/model_best --format taskflow --save_dir for_taskflow
# Its link head does not see distance, so it is less accurate than the default one.
link_head: plain
