"""`erc-stream train`."""

from pathlib import Path

import click

from streamer import bundle
from streamer.cli import options
from streamer.errors import StreamerError
from streamer.training.recipe import AnyRecipe, SpeakerRecipe, WordsRecipe, read_recipe

_SHIPPED = (*bundle.SHIPPED, "speakers", "words")


@click.command()
@click.argument("recipe")
@click.option(
    "--data",
    type=options.FILE,
    required=True,
    help="The folder that the recipe's paths start from.",
)
@click.option("--out", type=options.FILE, required=True, help="The bundle's folder.")
@click.option(
    "--cache",
    type=options.FILE,
    default=".cache/erc-stream",
    show_default=True,
    help="For features and checkpoints.",
)
@click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a key, as in cell.steps=200.",
)
def command(recipe: str, data: Path, out: Path, cache: Path, changes: tuple[str, ...]) -> None:
    """Make a model. RECIPE is default, open, speakers, words, or a TOML file.

    Run the same command again to go on after a stop.
    """
    path = bundle.shipped_folder() / f"{recipe}.toml" if recipe in _SHIPPED else Path(recipe)
    try:
        _follow(read_recipe(path, changes), data, cache, out)
    except ModuleNotFoundError as error:
        raise StreamerError(
            f"training needs {error.name}: run `pip install '.[train]'` in a clone"
        ) from None


def _follow(recipe: AnyRecipe, data: Path, cache: Path, out: Path) -> None:
    if isinstance(recipe, SpeakerRecipe):
        from streamer.training.speakers import train_speakers

        train_speakers(recipe, data, cache, out)
        click.echo(f"Wrote {out / bundle.SPEAKERS_FILE}")
        return
    if isinstance(recipe, WordsRecipe):
        from streamer.training.words import train_words

        click.echo(f"Wrote {train_words(recipe, data, cache, out)}")
        return
    from streamer.training.pipeline import Training

    Training(recipe, data, cache).run(out)
    bundle.load_bundle(out)
    click.echo(f"Wrote {out}; use it with --model {out}")
