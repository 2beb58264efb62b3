"""`erc-stream train`."""

from pathlib import Path

import click

from streamer import bundle
from streamer.cli import options
from streamer.errors import StreamerError
from streamer.training.recipe import read_recipe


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
    """Make a model bundle. RECIPE is default, open, or a TOML file.

    Run the same command again to go on after a stop.
    """
    path = bundle.shipped_folder() / f"{recipe}.toml" if recipe in bundle.SHIPPED else Path(recipe)
    parsed = read_recipe(path, changes)
    try:
        from streamer.training.pipeline import Training

        Training(parsed, data, cache).run(out)
    except ModuleNotFoundError as error:
        raise StreamerError(
            f"training needs {error.name}: run `pip install '.[train]'` in a clone"
        ) from None
    bundle.load_bundle(out)
    click.echo(f"Wrote {out}; use it with --model {out}")
