"""Tiny encoders in Hugging Face's layout, and a NumPy forward pass. They need neither Paddle nor PyTorch."""

import json
import math
import zlib

import numpy as np
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers, processors

WIDTH, INNER_WIDTH, LAYER_COUNT, HEAD_COUNT, VOCABULARY_SIZE, POSITION_COUNT = 8, 12, 2, 2, 300, 34
WORDPIECE_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "Paris", "paris", "is", "in", "##s", "café", "cafe", *"北京在.,[]"]
_SPECIAL_TOKENS = ["<s>", "<pad>", "</s>", "<unk>"]
_BERT_PARTS = {
    "attention.self.query": (WIDTH, WIDTH),
    "attention.self.key": (WIDTH, WIDTH),
    "attention.self.value": (WIDTH, WIDTH),
    "attention.output.dense": (WIDTH, WIDTH),
    "attention.output.LayerNorm": (WIDTH,),
    "intermediate.dense": (INNER_WIDTH, WIDTH),
    "output.dense": (WIDTH, INNER_WIDTH),
    "output.LayerNorm": (WIDTH,),
}
_DISTILBERT_PARTS = {
    **{f"attention.{name}_lin": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")},
    "sa_layer_norm": (WIDTH,),
    "ffn.lin1": (INNER_WIDTH, WIDTH),
    "ffn.lin2": (WIDTH, INNER_WIDTH),
    "output_layer_norm": (WIDTH,),
}


def build_wordpiece_pipeline(lowercase=False):
    ids = {token: index for index, token in enumerate(WORDPIECE_TOKENS)}
    pipeline = tokenizers.Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    pipeline.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    pipeline.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return pipeline


def build_byte_bpe_pipeline():
    """Configured as roberta-base's."""
    merges = [("Ġ", "P"), ("i", "s"), ("a", "r"), ("ĠP", "ar"), ("ĠPar", "is"), ("Ġ", "is"), (".", ","), ("'", "s")]
    tokens = [*_SPECIAL_TOKENS, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    pipeline = tokenizers.Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, merges))
    pipeline.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    pipeline.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    pipeline.add_special_tokens(_SPECIAL_TOKENS)
    return pipeline


def build_unigram_pipeline():
    """Configured as the multilingual MiniLM's, which truncates and pads."""
    pieces = [
        "▁Paris",
        "▁is",
        "在北京",
        "▁北京",
        "▁2018.",
        "▁2018",
        "▁café",
        "アメリカの",
        "アメリカ",
        *"▁在北京の.,'<>/abis",
    ]
    scored_pieces = [(token, 0.0) for token in _SPECIAL_TOKENS] + [(piece, -1.0) for piece in pieces]
    pipeline = tokenizers.Tokenizer(models.Unigram(scored_pieces, unk_id=3))
    pipeline.normalizer = normalizers.NFKC()
    pipeline.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    pipeline.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> </s> $B </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    pipeline.add_special_tokens(_SPECIAL_TOKENS)
    pipeline.enable_truncation(4)
    pipeline.enable_padding(length=4, pad_id=1)
    return pipeline


def write_pipeline(directory, pipeline):
    (directory / "tokenizer.json").write_text(pipeline.to_str(), "utf-8")
    return directory


def build_config(model_type):
    config = {"model_type": model_type, "vocab_size": VOCABULARY_SIZE, "max_position_embeddings": POSITION_COUNT}
    if model_type == "distilbert":
        return config | {"dim": WIDTH, "hidden_dim": INNER_WIDTH, "n_layers": LAYER_COUNT, "n_heads": HEAD_COUNT}
    config |= {"hidden_size": WIDTH, "intermediate_size": INNER_WIDTH}
    config |= {"num_hidden_layers": LAYER_COUNT, "num_attention_heads": HEAD_COUNT}
    if "roberta" in model_type:
        return config | {"type_vocab_size": 1, "pad_token_id": 1, "layer_norm_eps": 0.01}  # large enough to matter
    return config | {"type_vocab_size": 2, "use_task_id": model_type == "ernie"}


def build_state_dict(model_type):
    """The parameters of a question-answering model. RandomState's values are the same in every NumPy release."""
    config = build_config(model_type)
    row_counts = {"word": VOCABULARY_SIZE, "position": POSITION_COUNT}
    if "type_vocab_size" in config:
        row_counts["token_type"] = config["type_vocab_size"]
    if config.get("use_task_id"):
        row_counts["task_type"] = 3
    prefix = model_type.removeprefix("xlm-")
    stack, parts = ("transformer", _DISTILBERT_PARTS) if model_type == "distilbert" else ("encoder", _BERT_PARTS)
    affine_shapes = {f"{prefix}.embeddings.LayerNorm": (WIDTH,), "qa_outputs": (2, WIDTH)}
    for index in range(LAYER_COUNT):
        affine_shapes |= {f"{prefix}.{stack}.layer.{index}.{part}": shape for part, shape in parts.items()}
    shapes = {f"{prefix}.embeddings.{name}_embeddings.weight": (count, WIDTH) for name, count in row_counts.items()}
    for name, shape in affine_shapes.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    state_dict = {}
    for name, shape in shapes.items():
        mean = 1 if len(shape) == 1 and name.endswith("weight") else 0
        state_dict[name] = np.random.RandomState(zlib.crc32(name.encode())).normal(mean, 0.3, shape).astype(np.float32)
    return state_dict


def write_safetensors(path, arrays, dtype_name="F32"):
    header, content = {"__metadata__": {"format": "pt"}}, b""
    for name, array in arrays.items():
        offsets = [len(content), len(content) + array.nbytes]
        header[name] = {"dtype": dtype_name, "shape": array.shape, "data_offsets": offsets}
        content += array.tobytes()
    encoded_header = json.dumps(header).encode()
    path.write_bytes(len(encoded_header).to_bytes(8, "little") + encoded_header + content)
    return path


def write_model(directory, model_type, pipeline=None, **settings):
    """Write what transformers 5 saves: no vocab.txt."""
    directory.mkdir(exist_ok=True)
    (directory / "config.json").write_text(json.dumps(build_config(model_type) | settings))
    write_safetensors(directory / "model.safetensors", build_state_dict(model_type))
    pipeline_builders = {"roberta": build_byte_bpe_pipeline, "xlm-roberta": build_unigram_pipeline}
    return write_pipeline(directory, pipeline or pipeline_builders.get(model_type, build_wordpiece_pipeline)())


def compute_hidden_states(model, ids, token_types=0):
    """The last layer's output [len(ids), width] for a `Pretrained` with GELU."""
    config, weights = model.config, model.weights

    def apply_linear(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def normalize(name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + config.layer_norm_eps)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def attend(layer, x):
        shape = (len(x), config.num_attention_heads, -1)
        query, key, value = (apply_linear(f"{layer}.self_attn.{part}_proj", x).reshape(shape) for part in "qkv")
        scores = np.einsum("ihd,jhd->hij", query, key) / math.sqrt(query.shape[-1])
        probabilities = np.exp(scores - scores.max(-1, keepdims=True))
        probabilities /= probabilities.sum(-1, keepdims=True)
        return apply_linear(f"{layer}.self_attn.out_proj", np.einsum("hij,jhd->ihd", probabilities, value).reshape(x.shape))

    indices = {"word": ids, "position": np.arange(len(ids)), "token_type": token_types}
    if config.use_task_id:
        indices["task_type"] = config.task_id
    hidden = sum(weights[f"encoder.embeddings.{name}_embeddings.weight"][index] for name, index in indices.items())
    hidden = normalize("encoder.embeddings.layer_norm", hidden)
    for index in range(config.num_hidden_layers):
        layer = f"encoder.encoder.layers.{index}"
        hidden = normalize(f"{layer}.norm1", hidden + attend(layer, hidden))
        inner = apply_linear(f"{layer}.linear1", hidden)
        inner *= (1 + np.vectorize(math.erf)(inner / math.sqrt(2))) / 2
        hidden = normalize(f"{layer}.norm2", hidden + apply_linear(f"{layer}.linear2", inner))
    return hidden
