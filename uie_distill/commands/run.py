"""The `run` command: fine-tune a teacher, label raw texts, train students, and deliver the best."""

from pathlib import Path

from uie_distill.commands.pipeline.comparison import compare_models
from uie_distill.commands.pipeline.data_stages import label_raw_texts, prepare_teacher, score_teacher_on_dev, write_gold_data
from uie_distill.commands.pipeline.layout import RunLayout
from uie_distill.commands.pipeline.stages import Stages
from uie_distill.commands.pipeline.students import Students
from uie_distill.commands.pipeline.teacher_check import check_teacher_f1
from uie_distill.common.errors import UserError
from uie_distill.common.hardware import get_world_size
from uie_distill.common.writing import lock_directory, reject_input_overwrite
from uie_distill.data.datasets import Dataset
from uie_distill.distill import Labelling, check_output_paths, plan_job, preview_labelling
from uie_distill.evaluation.results import Results
from uie_distill.options import DistillOptions, RunOptions
from uie_distill.teacher.held_out import list_split_names
from uie_distill.teacher.inputs import load_dataset


def _check_output_paths(options: RunOptions, layout: RunLayout, stages: Stages) -> None:
    reject_input_overwrite([layout.results, layout.report], options.get_input_paths())
    for paths in (layout.distilled, layout.gold_only):
        check_output_paths(options.convert_to(DistillOptions, save_dir=paths.data_directory))
    if layout.delivered_model.exists() and not stages.has_started(layout.distilled.stage_name):
        raise UserError(f"{layout.delivered_model} holds a model that `run` did not make. Give another --save_dir.")
    for path in (layout.results, layout.report):
        if path.exists() and not stages.has_started("evaluate"):
            raise UserError(f"{path} was not written by `run`, and would be lost. Move it, or give another --save_dir.")


def _find_scored_split(dataset: Dataset) -> str:
    for name in ("test", "dev"):
        if name in list_split_names(dataset.splits):
            return name
    raise UserError("The split leaves no dev or test text to compare on. Give --test_path.")


def _check_teacher(labelling: Labelling, options: RunOptions, students: Students, stages: Stages) -> None:
    """Stop on a bad teacher before it labels. The gold-only student is trained here, since it is the baseline."""
    layout = students.layout
    plan_job(labelling)  # raises the errors of the raw texts
    teacher_f1 = score_teacher_on_dev(labelling, options.match, layout, stages)
    check_teacher_f1(teacher_f1, options.min_teacher_score)
    if options.gold_only_student and labelling.splits["train"] and labelling.splits.get("dev"):
        write_gold_data(labelling.get_dataset(), layout.gold_only.data_directory, "gold_data", stages)
        students.train_model(layout.gold_only)
        check_teacher_f1(teacher_f1, options.min_teacher_score, students.score_on_dev(layout.gold_only))


def run(options: RunOptions) -> Results | None:
    """Return the delivered student's scores, with those of all models under "models". A trial returns None."""
    if get_world_size() > 1:
        raise UserError("`run` is one process. Launch `finetune`, `distill` and `train` on several devices one by one.")
    directory = Path(options.save_dir)
    with lock_directory(directory):
        layout = RunLayout(directory)
        stages = Stages(directory)
        _check_output_paths(options, layout, stages)
        dataset = load_dataset(options)
        scored_split = _find_scored_split(dataset)
        students = Students(options, layout, stages, dataset.schema, has_dev="dev" in list_split_names(dataset.splits))
        is_preview = options.trial or options.print_prompt
        if not is_preview:
            students.check_options()
        labelling = prepare_teacher(options, dataset, layout, stages)
        if is_preview:
            preview_labelling(labelling)
            return None
        if labelling and options.synthetic_ratio:
            _check_teacher(labelling, options, students, stages)
            label_raw_texts(labelling, stages)
        else:
            gold = labelling.get_dataset() if labelling else dataset
            write_gold_data(gold, layout.distilled.data_directory, "distill", stages)
        students.train_model(layout.distilled)
        best = students.deliver_best()
        return compare_models(labelling, students, best, scored_split, options.match, stages)
