"""From text to result: each student's back ends and server beside Taskflow, with start-up time and triple F1.

Taskflow runs only students with --link_head plain, so it is measured once, on --taskflow_student: such a checkpoint with an
encoder of the same size. It needs paddlenlp. --max_texts limits the test texts (0 is all), and --server false omits the
server. Throughput is that of the second pass over the texts; the first gives F1. With --rounds, all
measurements are repeated in turn, and each figure is their median: on a shared machine, speed drifts within minutes.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from common import create_parser, measure_throughput, request_result, run_command, run_measurements, start_server

from uie_distill import Extractor
from uie_distill.common.hardware import count_cores
from uie_distill.data.datasets import load_test
from uie_distill.evaluation.metrics import compute_scores
from uie_distill.machine import keep_freed_memory
from uie_distill.model import paddlenlp_bridge
from uie_distill.model.student import Student, require_student_directory
from uie_distill.options import DeviceOptions, LabelOptions
from uie_distill.teacher.prompt_model import PromptTeacher

CLIENT_COUNT = 16
SINGLE_CALL_COUNT = 100
TEACHER_TEXT_COUNT = 32


def select_evenly(items, max_count):
    if not 0 < max_count < len(items):
        return items
    return [items[index * len(items) // max_count] for index in range(max_count)]


def load_schema(student_path):
    return Student.load(require_student_directory(student_path)).schema


def load_gold(args, schema):
    return select_evenly(load_test(args.test, LabelOptions(), schema), args.max_texts)


def load_texts(args, max_count):
    gold = load_gold(args, load_schema(args.students[0]))
    return [example.text for example in select_evenly(gold, max_count)]


def export_student(student_path, export_format, directory, threads):
    if export_format == "checkpoint":
        return student_path
    export_directory = Path(directory, "model")
    run_command("export", model_path=student_path, format=export_format, save_dir=export_directory, threads=threads)
    return export_directory


def measure_single_calls(model, texts):
    return measure_throughput(lambda texts: [model(text) for text in texts], texts)[0]


def measure_start_up(model_directory, text, directory, threads):
    input_path = Path(directory, "text.txt")
    input_path.write_text(text, "utf-8")
    return run_command("predict", model_path=model_directory, input=input_path, threads=threads).seconds


def measure_server(model_directory, texts, threads):
    """Return the texts a second and the results of concurrent clients that send one text a request."""
    with start_server(model_directory, threads) as port, ThreadPoolExecutor(CLIENT_COUNT) as clients:
        request_result(port, "warm up")
        return measure_throughput(lambda texts: list(clients.map(partial(request_result, port), texts)), texts)


def measure_student(student_path, export_format, args):
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as directory:
        model_directory = export_student(student_path, export_format, directory, args.threads)
        model = Extractor.load(model_directory, threads=args.threads)
        gold = load_gold(args, model.schema)
        texts = [example.text for example in gold]
        scores = compute_scores(model.extract_examples(texts), gold, model.schema, args.match)
        throughput, results = measure_throughput(model, texts)
        figures = {
            "texts/s": throughput,
            "texts/s, one a call": measure_single_calls(model, texts[:SINGLE_CALL_COUNT]),
            "triple F1": 100 * scores["relation_f1"],
            "seconds to first result": measure_start_up(model_directory, texts[0], directory, args.threads),
        }
        if args.server == "true" and export_format != "checkpoint":
            server_throughput, server_results = measure_server(model_directory, texts, args.threads)
            figures["server, % of texts/s"] = 100 * server_throughput / throughput
            figures["server, % of results equal"] = compute_equal_percentage(server_results, results)
    return figures


def compute_equal_percentage(actual_results, expected_results):
    equal_count = sum(actual == expected for actual, expected in zip(actual_results, expected_results, strict=True))
    return 100 * equal_count / len(expected_results)


def measure_taskflow(args):
    """The faster of Taskflow's two calling styles counts."""
    texts = load_texts(args, args.taskflow_texts)
    with tempfile.TemporaryDirectory() as directory:
        task_path = export_student(args.taskflow_student, "taskflow", directory, args.threads)
        settings = {"task_path": str(task_path), "num_threads": int(args.threads or count_cores())}
        model = paddlenlp_bridge.create_taskflow(model="uie-data-distill-gp", **settings)
        model("warm up")
        single_throughput = measure_single_calls(model, texts)
        list_throughput, _ = measure_throughput(model, texts)
    return {
        "texts/s": max(single_throughput, list_throughput),
        "texts/s, one a call": single_throughput,
        "texts/s, as a list": list_throughput,
    }


def measure_teacher(args):
    keep_freed_memory()
    model = PromptTeacher.load(args.teacher, load_schema(args.students[0]), hardware=DeviceOptions(threads=args.threads))
    throughput, _ = measure_throughput(model, load_texts(args, TEACHER_TEXT_COUNT))
    return {"texts/s": throughput}


def list_measurements(args):
    measurements = {}
    if args.taskflow_student:
        measurements["Taskflow"] = measure_taskflow
    if args.teacher:
        measurements["teacher"] = measure_teacher
    for student_path in args.students:
        for export_format in args.backends.split(","):
            measurements[f"{student_path}, {export_format}"] = partial(measure_student, student_path, export_format)
    return measurements


def compute_medians(results_by_round):
    return {
        name: {key: median(results[name][key] for results in results_by_round) for key in figures}
        for name, figures in results_by_round[0].items()
    }


def main():
    baselines = {"taskflow_student": None, "taskflow_texts": 48, "teacher": None}
    limits = {"backends": "checkpoint,onnx,onnx-int8", "max_texts": 0, "server": "true", "rounds": 1}
    parser = create_parser(__doc__, **baselines, **limits, match="span", threads=None)
    parser.add_argument("students", type=Path, nargs="+")
    parser.add_argument("test", type=Path)
    args = parser.parse_args()
    results = compute_medians([run_measurements(args, list_measurements(args)) for _ in range(args.rounds)])
    for name, figures in results.items():
        speed_ups = {
            f"x {baseline}": figures["texts/s"] / results[baseline]["texts/s"]
            for baseline in ("Taskflow", "teacher")
            if baseline in results and baseline != name
        }
        print(name, {key: round(value, 2) for key, value in (figures | speed_ups).items()})


if __name__ == "__main__":
    main()
