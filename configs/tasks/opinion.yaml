# Opinions, in English: python train.py --config configs/tasks/opinion.yaml
# The sample has eight texts. It shows the format, and is too small for a useful model.
train_path: data/tasks/opinion.jsonl
encoder: sentence-transformers/all-MiniLM-L6-v2
save_dir: runs/opinion
schema:
  aspect: [opinion, "Sentiment classification [negative, neutral, positive]"]
