"""A 6 x 384 Chinese encoder in ERNIE's layout, for machines that cannot download ernie-3.0-mini-zh.

It has MiniLM's layers, and the principal components of bert-base-chinese's word embeddings. It is as fast as ERNIE,
but was never pretrained on Chinese, so its F1 says nothing about ERNIE's.
"""

from dataclasses import replace

import numpy as np
from common import MINILM, parse_arguments

from uie_distill.model.encoder_config import WORD_EMBEDDINGS
from uie_distill.model.pretrained import load_pretrained, save_as_ernie


def project_on_principal_components(embeddings, component_count):
    centered = embeddings - embeddings.mean(0)
    eigenvectors = np.linalg.eigh(centered.T @ centered).eigenvectors  # in ascending order of variance
    return centered @ eigenvectors[:, -component_count:]


def main():
    args = parse_arguments(__doc__, "directory", layers_from=MINILM, vocabulary_from="google-bert/bert-base-chinese")
    encoder = load_pretrained(args.layers_from)
    vocabulary_source = load_pretrained(args.vocabulary_from, layers=1)
    embeddings = project_on_principal_components(vocabulary_source.weights[WORD_EMBEDDINGS], encoder.config.hidden_size)
    embeddings *= encoder.weights[WORD_EMBEDDINGS].std() / embeddings.std()
    config = replace(encoder.config, vocab_size=len(embeddings))
    save_as_ernie(args.directory, config, vocabulary_source.tokenizer, encoder.weights | {WORD_EMBEDDINGS: embeddings})


if __name__ == "__main__":
    main()
