"""The directory of `run`, and the options with which it calls the other commands."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from uie_distill.common.errors import UserError
from uie_distill.common.file_names import BEST_DIRECTORY
from uie_distill.common.json_types import JsonValue
from uie_distill.data.student_data import LABEL_MAPS_FILE, get_split_path
from uie_distill.options import Options, RunOptions, TrainOptions
from uie_distill.options.mappings import read_mapping

# These apply to every stage: a stage with its own split or schema would leak or mislabel.
_SHARED_OPTIONS = {"save_dir", "schema", "platform", "resume", "overwrite", "task_type"}


@dataclass(frozen=True)
class StudentPaths:
    name: str  # in the results
    stage_name: str
    data_directory: Path
    run_directory: Path

    @property
    def model_directory(self) -> Path:
        return self.run_directory / BEST_DIRECTORY


class RunLayout:
    def __init__(self, directory: Path) -> None:
        self.teacher_directory = directory / "teacher"
        self.held_out_answers = directory / "teacher_dev_test_outputs.jsonl"
        self.gold_only = StudentPaths(
            "gold-only student", "train_gold_only", directory / "gold_data", directory / "gold_only"
        )
        self.distilled = StudentPaths("distilled student", "train", directory / "student_data", directory / "distilled")
        self.delivered_model = directory / "student" / BEST_DIRECTORY
        self.results = directory / "results.json"
        self.report = directory / "report.html"

    def check_input_models(self, model_paths: Iterable[str | None]) -> None:
        own_directories = [self.delivered_model.parent, self.distilled.run_directory, self.gold_only.run_directory]
        for path in filter(None, model_paths):
            if any(Path(path).resolve().is_relative_to(directory.resolve()) for directory in own_directories):
                raise UserError(f"{path} is a student of this run, which would replace it. Give another --save_dir.")


def build_section_options[T: Options](options: RunOptions, name: str, options_type: type[T], **fixed: JsonValue) -> T:
    """Return a stage's options: those of `run`, then those of its section `name`, then `fixed`."""
    section = getattr(options, name)
    is_switch = str(section).lower() in ("true", "false")
    values = options_type.validate_config({} if is_switch else read_mapping(section, f"--{name}"), f"--{name}")
    for key in values:
        if key in _SHARED_OPTIONS or key.endswith("_path") or (name, key) == ("finetune", "seed"):
            raise UserError(f'"{key}" applies to every stage, so it is not allowed under "{name}". Move it to the top.')
    return options.convert_to(options_type, **values | fixed)


def build_train_options(options: RunOptions, paths: StudentPaths, has_dev: bool) -> TrainOptions:
    return build_section_options(
        options,
        "train",
        TrainOptions,
        save_dir=paths.run_directory,
        train_path=get_split_path(paths.data_directory, "train"),
        dev_path=get_split_path(paths.data_directory, "dev") if has_dev else None,
        label_maps_path=paths.data_directory / LABEL_MAPS_FILE,
        schema=None,
        encoding="utf-8",
        allow_unused_labels=True,  # checked at the start, on all splits
    )
