"""What a student loses when its labels pass through a chat model's strings.

`data` holds train.jsonl, dev.jsonl and test.jsonl. Two sets of student data are written to `output`: the true labels, and
the answers of a stand-in server that gives the true labels as sloppy strings. With --train true, a student is trained on
each and scored on test.jsonl.
"""

import json
import random
import sys

from common import COMMAND, ENV, MINILM, ROOT, format_flags, parse_arguments, run_process

from uie_distill.common.hashes import hash_text
from uie_distill.common.writing import encode_json_line, write_json
from uie_distill.data.datasets import load_test
from uie_distill.evaluation.metrics import compute_scores
from uie_distill.options import DistillOptions, LabelOptions
from uie_distill.teacher.chat.prompt import format_answer
from uie_distill.teacher.inputs import load_dataset

sys.path.append(str(ROOT / "tests"))
from chat_server import ChatServer, build_completion

WRAPPERS = ("{}", "```json\n{}\n```", "Here are the labels:\n{}\nAnything else?", "<think>Let me see.</think>\n{}")


def distort_string(string, generator):
    """Return half of the strings as they are, and the others in another letter case or with spaces around them."""
    return generator.choice([string] * 4 + [string.lower(), string.upper(), string.title(), f" {string} "])


def build_sloppy_reply(example, schema):
    generator = random.Random(example.text)
    answer = format_answer(example, schema)
    if generator.random() < 0.2:
        answer["entities"].append({"text": "an invented phrase", "type": generator.choice(list(schema.top_level))})
    for items in answer.values():
        generator.shuffle(items)
        for item in items:
            item.update({key: distort_string(value, generator) for key, value in item.items()})
    return build_completion(generator.choice(WRAPPERS).format(json.dumps(answer)))


def write_student_data(dataset, args):
    examples = {hash_text(example.text): example for example in dataset.splits["train"]}
    write_json(args.output / "schema.json", dataset.schema.to_json())
    texts_path = args.output / "texts.jsonl"
    texts_path.write_bytes(b"".join(encode_json_line({"text": example.text}) for example in examples.values()))
    shared = format_flags(
        schema=args.output / "schema.json", dev_path=args.data / "dev.jsonl", test_path=args.data / "test.jsonl"
    )
    options = format_flags(gold_path=args.data / "train.jsonl", synthetic_ratio=0, save_dir=args.output / "true")
    run_process([*COMMAND, "distill", *shared, *options])
    with ChatServer(lambda text, request: build_sloppy_reply(examples[hash_text(text)], dataset.schema)) as server:
        options = format_flags(unlabeled_path=texts_path, synthetic_ratio=-1, max_sentences=0, save_dir=args.output / "chat")
        options += format_flags(chat_model="stand-in", chat_url=server.url)
        run_process([*COMMAND, "distill", *shared, *options], env=ENV | {"OPENAI_API_KEY": ""})


def print_scores(name, scores):
    print(f"{name}: entity F1 {100 * scores['entity_f1']:.1f}, relation F1 {100 * scores['relation_f1']:.1f}", flush=True)


def score_chat_labels(dataset, directory):
    true_examples = {hash_text(example.text): example for example in dataset.splits["train"]}
    labelled = load_test(str(directory / "train_data.json"), LabelOptions(), dataset.schema)
    return compute_scores(labelled, [true_examples[hash_text(example.text)] for example in labelled], dataset.schema)


def train_and_score(directory, args):
    run_directory = directory / f"seed{args.seed}"
    options = format_flags(
        train_path=directory / "train_data.json", dev_path=directory / "dev_data.json", save_dir=run_directory
    )
    run_process(
        [*COMMAND, "train", *options, *format_flags(encoder=args.encoder, seed=args.seed, threads=args.threads, resume=True)]
    )
    options = format_flags(
        model_path=run_directory, test_path=directory / "test_data.json", output=run_directory / "test.json"
    )
    run_process([*COMMAND, "evaluate", *options, *format_flags(threads=args.threads)])
    return json.loads((run_directory / "test.json").read_text("utf-8"))


args = parse_arguments(__doc__, "data", "output", train="false", encoder=MINILM, seed=1, threads=None)
paths = {"gold_path": args.data / "train.jsonl", "dev_path": args.data / "dev.jsonl", "test_path": args.data / "test.jsonl"}
dataset = load_dataset(DistillOptions(**paths))
write_student_data(dataset, args)
print_scores("the chat labels against the true ones", score_chat_labels(dataset, args.output / "chat"))
if args.train == "true":
    for name in ("true", "chat"):
        print_scores(f"student of the {name} labels", train_and_score(args.output / name, args))
