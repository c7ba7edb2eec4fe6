"""Labelling with a prompt teacher, in uie-distill and in Taskflow, on the same weights, texts and cores."""

import shutil
import tempfile
from itertools import islice

from common import measure_throughput, parse_arguments, run_measurements

from uie_distill.common.hardware import count_cores
from uie_distill.core.schema import Schema
from uie_distill.data.texts import read_texts
from uie_distill.machine import keep_freed_memory
from uie_distill.model import paddlenlp_bridge
from uie_distill.teacher.prompt_model import PromptTeacher
from uie_distill.teacher.prompts import select_language


def flatten_result(result, parent_path=()):
    """Return a Taskflow result as a sorted list with the path of each answer, without probabilities."""
    paths = []
    for label, answers in result.items():
        for answer in answers:
            path = (*parent_path, label, answer["text"], int(answer.get("start", -1)))
            paths.append(repr(path))
            paths += flatten_result(answer.get("relations", {}), path)
    return sorted(paths)


def measure_model(model, args):
    texts = list(islice(read_texts(args.texts), args.count))
    model(["warm up"])
    throughput, results = measure_throughput(model, texts)
    return {"texts/s": throughput, "answers": [flatten_result(result) for result in results]}


def measure_prompt_teacher(args):
    keep_freed_memory()
    return measure_model(PromptTeacher.load(args.teacher, Schema.load(args.schema)), args)


def measure_taskflow(args):
    schema = Schema.load(args.schema)
    settings = {"schema": schema.to_json(), "schema_lang": select_language(schema, "auto"), "num_threads": count_cores()}
    with tempfile.TemporaryDirectory() as directory:
        teacher_copy = shutil.copytree(args.teacher, f"{directory}/teacher")  # Taskflow writes into its directory
        return measure_model(paddlenlp_bridge.create_taskflow(task_path=teacher_copy, **settings), args)


def main():
    args = parse_arguments(__doc__, "teacher", "schema", "texts", count=16)
    results = run_measurements(args, {"uie-distill": measure_prompt_teacher, "Taskflow": measure_taskflow})
    throughput = results["uie-distill"]["texts/s"]
    taskflow_throughput = results["Taskflow"]["texts/s"]
    print(
        f"uie-distill {throughput:.2f} texts/s, Taskflow {taskflow_throughput:.3f}: {throughput / taskflow_throughput:.1f}x"
    )
    answer_pairs = list(zip(results["uie-distill"]["answers"], results["Taskflow"]["answers"], strict=True))
    equal_count = sum(actual == expected for actual, expected in answer_pairs)
    print(f"equal answers on {equal_count} of {len(answer_pairs)} texts")


if __name__ == "__main__":
    main()
