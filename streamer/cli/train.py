"""`erc-stream train`."""

import json
from pathlib import Path
from typing import Any

import click

from streamer import bundle
from streamer.cli import options
from streamer.cli.display import print_figures
from streamer.errors import StreamerError
from streamer.evaluation.labelled import LabelledTurn
from streamer.inference import shipped_folder
from streamer.training.data.corpora import read_labelled
from streamer.training.recipe import (
    AnyRecipe,
    SpeakerRecipe,
    VadRecipe,
    Variant,
    WordsRecipe,
    read_recipe,
)

_RECIPES = (*bundle.SHIPPED, "speakers", "words", "vad")


@click.command()
@click.argument("source")
@click.option("--out", type=options.FILE, required=True, help="The folder to write.")
@click.option(
    "--data",
    type=options.FILE,
    help="A recipe's folder of data; or recordings, named by call, for rows with no audio.",
)
@options.model
@click.option("--steps", type=click.IntRange(1), default=130, show_default=True)
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, show_default=True)
@click.option("--listener", is_flag=True, help="Update the listeners' states too.")
@click.option("--bidirectional", is_flag=True, help="Add a cell that runs backwards. Looks ahead.")
@click.option("--attention", is_flag=True, help="Attend over all emotion states. Looks ahead.")
@click.option("--party-state/--no-party-state", default=True, help="An ablation.")
@click.option("--emotion-gru/--no-emotion-gru", default=True, help="An ablation.")
@click.option(
    "--features",
    multiple=True,
    metavar="KIND",
    help="Train the paper's network on voice, words, cnn, files or a Hugging Face text encoder.",
)
@click.option("--regress", is_flag=True, help="Regress valence, arousal, expectancy and power.")
@click.option(
    "--cache",
    type=options.FILE,
    default=".cache/erc-stream",
    show_default=True,
    help="For features and checkpoints.",
)
@click.option(
    "--set", "changes", multiple=True, metavar="KEY=VALUE", help="Override a key of a recipe."
)
@options.as_json
def command(
    source: str, out: Path, data: Path | None, changes: tuple[str, ...], **values: Any
) -> None:
    """Adapt --model to your own calls: SOURCE is a CSV of labelled turns, or a corpus's folder.

    Or make a model from nothing: SOURCE is a TOML recipe, or default, open, speakers, words or vad.
    Run the same command again to go on after a stop.
    """
    try:
        if source in _RECIPES or source.lower().endswith(".toml"):
            _check_recipe_options(data)
            path = shipped_folder() / f"{source}.toml" if source in _RECIPES else Path(source)
            written = _run_recipe(read_recipe(path, changes), data or Path(), values["cache"], out)
            click.echo(f"Wrote {written}")
            return
        if changes:
            raise click.UsageError("--set goes with a recipe")
        if values["regress"] and not values["features"]:
            raise click.UsageError("--regress needs --features")
        turns = read_labelled(Path(source), data)
        variant = Variant(
            **{name: values[name] for name in {*Variant.__struct_fields__} & {*values}}
        )
        out.mkdir(parents=True, exist_ok=True)
        figures = (_experiment if values["features"] else _adapt)(turns, variant, out, values)
    except ModuleNotFoundError as error:
        raise StreamerError(
            f"training needs {error.name}: run `pip install '.[train]'` in a clone"
        ) from None
    (out / "report.json").write_text(json.dumps(figures, indent=2) + "\n")
    print_figures(figures, values["as_json"])
    if not values["features"]:
        use = f"--model {out}" + " --hindsight" * variant.looks_ahead
        click.echo(f"Wrote {out}; use it with {use}", err=values["as_json"])


def _check_recipe_options(data: Path | None) -> None:
    context = click.get_current_context()
    for name in ("model", "steps", "seed", "features", "regress", *Variant.__struct_fields__):
        if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(
                f"--{name.replace('_', '-')} does not go with a recipe; see --set"
            )
    if data is None:
        raise click.UsageError("a recipe needs --data")


def _run_recipe(recipe: AnyRecipe, data: Path, cache: Path, out: Path) -> str:
    if isinstance(recipe, VadRecipe):
        from streamer.training.stages.vad import convert_vad

        return str(convert_vad(recipe, data, out))
    if isinstance(recipe, SpeakerRecipe):
        from streamer.training.stages.speakers import train_speakers

        return str(train_speakers(recipe, data, cache, out))
    if isinstance(recipe, WordsRecipe):
        from streamer.training.stages.words import train_words

        return str(train_words(recipe, data, cache, out))
    from streamer.training.stages.pipeline import Pipeline

    Pipeline(recipe, data, cache).run(out)
    bundle.load_bundle(out)
    return f"{out}; use it with --model {out}"


def _adapt(turns: list[LabelledTurn], variant: Variant, out: Path, values: dict[str, Any]) -> Any:
    from streamer.training.adapt.adaptation import adapt

    return adapt(
        turns, bundle.load_bundle(values["model"]), variant, values["steps"], values["seed"], out
    )


def _experiment(
    turns: list[LabelledTurn], variant: Variant, out: Path, values: dict[str, Any]
) -> Any:
    from streamer.training.research.experiment import Experiment

    experiment = Experiment(turns, regress=values["regress"], seed=values["seed"])
    features = experiment.features(values["features"], values["model"], values["cache"])
    by_split = experiment.run(features, variant, values["steps"], values["seed"])
    for split, predictions in by_split.items():
        rows = (json.dumps(row) + "\n" for row in experiment.rows(predictions))
        (out / f"{split}.jsonl").write_text("".join(rows))
    return {split: experiment.scores(predictions) for split, predictions in by_split.items()}
