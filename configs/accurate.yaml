# The pair head with any encoder, and twice the epochs:
#   python train.py --config configs/accurate.yaml --train_path ... --dev_path ...
# Taskflow cannot run this student. Deploy it with Extractor, predict, serve or an ONNX export.
link_head: pair
epochs_factor: 2
