"""The commands of docs/guide.md, with tiny encoders under the real names and a simulated annotator."""

import csv
import json
import random
import re
import shlex
import subprocess
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from evaluation_helpers import export_from_doccano
from helpers import ROOT, make_encoder, read_jsonl, start_command, write_jsonl

from uie_distill import cli

GUIDE = (ROOT / "docs" / "guide.md").read_text("utf-8")
ENCODER_NAMES = ("sentence-transformers/all-MiniLM-L6-v2", "FacebookAI/roberta-base")
COMPANIES = ("Nokia", "Fiat", "Lego", "Sony", "Kodak")
PLACES = ("Espoo", "Turin", "Billund", "Tokyo", "Rochester")
FILLER_WORDS = "and as sales staff prices shares rose fell again today slowly quickly though most new old".split()  # noqa: SIM905
SHORT_TRAINING = {"num_epochs": 2, "learning_rate": 5e-3, "train_embeddings": True, "valid_steps": 1000, "encoder_layers": 1}
EXTRA_FLAGS = {
    "train": [f"--{name}={value}" for name, value in SHORT_TRAINING.items()],
    "run": ["--finetune", json.dumps(SHORT_TRAINING), "--train", json.dumps(SHORT_TRAINING | {"gold_repeats": 1})],
}


def generate_texts(text_count):
    generator = random.Random(0)
    for index in range(text_count):
        fact = f"{generator.choice(COMPANIES)} is based in {generator.choice(PLACES)}" if index % 10 else "Nothing"
        yield f"{fact}, {' '.join(generator.sample(FILLER_WORDS, 8))}."


def annotate_row(row):
    """Replace the pre-labels with the true labels, as an annotator would."""
    fact = re.match(r"(\w+) is based in (\w+)", row["text"])
    if not fact:
        return row | {"entities": [], "relations": []}
    entities = [
        {"id": group, "label": label, "start_offset": fact.start(group), "end_offset": fact.end(group)}
        for group, label in ((1, "company"), (2, "place"))
    ]
    return row | {"entities": entities, "relations": [{"from_id": 1, "to_id": 2, "type": "headquarters"}]}


def list_command_lines():
    blocks = re.findall(r"```console\n(.*?)```", GUIDE, re.DOTALL)
    return "".join(blocks).replace("\\\n", " ").splitlines()


def run_command_line(line):
    """Run one line of the guide. After `suggest`, annotate batchN.jsonl and export it as exportN.jsonl."""
    program, *arguments = shlex.split(line)
    if program != "uie-distill":
        return subprocess.run(line, shell=True, check=True)
    command, options = cli.parse_arguments([*arguments, "--threads=1", *EXTRA_FLAGS.get(arguments[0], [])])
    result = cli.load_command(command)(options)
    if command == "suggest":
        rows = [export_from_doccano(annotate_row(row), index) for index, row in enumerate(read_jsonl(options.output))]
        write_jsonl(Path(options.output.replace("batch", "export")), rows)
    return result


def request_from_server(serve_line, curl_line):
    """Send the guide's request to the guide's server, on a free port."""
    _, options = cli.parse_arguments(shlex.split(serve_line)[1:])
    _, url, _, body = shlex.split(curl_line)
    with start_command("serve", model_path=options.model_path, port=0) as server:
        try:
            port = next(match[1] for line in server.stderr if (match := re.search(r"Listening on .*:(\d+)/", line)))
            request = Request(url.replace(str(options.port), port), body.encode())
            with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
                return json.load(response)
        finally:
            server.terminate()


def test_the_guide_leads_from_a_csv_file_to_a_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = list(generate_texts(450))
    with open("news.csv", "w", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *((f"N{index}", text) for index, text in enumerate(texts))])
    Path("schema.json").write_text(re.search(r"```json\n(.*?)```", GUIDE, re.DOTALL)[1])
    for name in ENCODER_NAMES:
        make_encoder(tmp_path / name, " ".join(texts))
    *lines, serve_line, curl_line = list_command_lines()

    results = {line: run_command_line(line) for line in lines}

    annotated_ids = {row["source_id"] for name in ("export1.jsonl", "export2.jsonl") for row in read_jsonl(name)}
    assert len(annotated_ids) == 400
    comparison = next(result for line, result in results.items() if "--baseline_path" in line)
    assert comparison["relation_f1"] > 0.9
    assert (comparison["texts"], comparison["caveats"]) == (100, [])
    assert "selected on 100 of the 100" in Path("round1.html").read_text("utf-8")
    with open("results.csv", encoding="utf-8-sig", newline="") as file:
        row = next(row for row in csv.DictReader(file) if row["id"] == "N1")
    assert texts[1].startswith(f"{row['subject']} is based in {row['object']},")
    [result] = request_from_server(serve_line, curl_line)["result"]
    assert result["company"][0]["text"] == "Nokia"
