"""Generates catalog.json from paddlenlp's tables: `.venv-paddlenlp/bin/python -m uie_distill.model.catalog_builder`."""

import json
from dataclasses import fields

from uie_distill.model.catalog import CATALOG_PATH, Settings
from uie_distill.model.encoder_config import EncoderConfig
from uie_distill.model.paddlenlp_bridge import import_paddlenlp
from uie_distill.model.weights import PADDLE_FILE

type StoredFiles = dict[str, list[str]]  # local file name -> [URL] or [URL, MD5]
type StoredCatalog = dict[str, dict[str, StoredFiles | Settings]]

_TASKFLOW_TASKS = {"information_extraction": "UIETask", "sentiment_analysis": "UIESentaTask"}


def _select_config(family: str, published: Settings) -> Settings:
    """The published settings that affect the computation."""
    keys = [field.name for field in fields(EncoderConfig)]
    if family == "Ernie":
        keys.remove("layer_norm_eps")  # ErnieModel ignores it and uses the default, 1e-12
    return {"model_type": family.lower()} | {key: published[key] for key in keys if key in published}


def _upgrade_to_https(url: str) -> str:
    """A few URLs use plain HTTP and have no checksum, although their host serves the other models over HTTPS."""
    return url.replace("http://", "https://", 1)


def _collect_encoders(family: str) -> StoredCatalog:
    transformers = import_paddlenlp("transformers")
    model_class = getattr(transformers, f"{family}Model")
    tokenizer_class = getattr(transformers, f"{family}Tokenizer")
    weight_urls = model_class.pretrained_resource_files_map["model_state"]
    vocabulary_urls = tokenizer_class.pretrained_resource_files_map["vocab_file"]
    return {
        name: {
            "config": _select_config(family, published),
            "tokenizer_config": dict(tokenizer_class.pretrained_init_configuration[name]),
            "files": {
                "vocab.txt": [_upgrade_to_https(vocabulary_urls[name])],
                PADDLE_FILE: [_upgrade_to_https(weight_urls[name])],
            },
        }
        for name, published in model_class.pretrained_init_configuration.items()
    }


def _collect_taskflow_files(module: str, class_name: str) -> dict[str, StoredFiles]:
    """The files of a task's models, except for SentencePiece models (UIE-M, UIE-X) and PaddleNLP's test fixtures."""
    task_class = getattr(import_paddlenlp(f"taskflow.{module}"), class_name)
    files_by_model = {}
    for name, resources in task_class.resource_files_urls.items():
        if "sentencepiece_model_file" in resources or name.startswith("__internal_testing__"):
            continue
        files = {}
        for resource, (url, md5) in resources.items():
            file_name = PADDLE_FILE if resource == "model_state" else url.rpartition("/")[2]
            files[file_name] = [url, md5]
        files_by_model[name] = files
    return files_by_model


def build_catalog() -> StoredCatalog:
    catalog = _collect_encoders("Ernie") | _collect_encoders("Bert")
    for module, class_name in _TASKFLOW_TASKS.items():
        for name, files in _collect_taskflow_files(module, class_name).items():
            entry = catalog.setdefault(name, {})
            entry["files"] = files  # Taskflow has newer UIE weights than the model classes, and checksums
            entry.pop("tokenizer_config", None)
    return catalog


def write_catalog() -> None:
    """One line for each model, so that a diff names the models that changed."""
    lines = [f"{json.dumps(name)}:{json.dumps(entry, separators=(',', ':'))}" for name, entry in build_catalog().items()]
    CATALOG_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    write_catalog()
