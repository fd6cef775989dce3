"""The options that every command with a model shares."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from picking_perception.settings import Settings, load_settings


def add_settings_options(parser: ArgumentParser) -> None:
    for name in ("model", "runtime"):
        declared = Settings.declaration(name)
        parser.add_argument(
            f"--{name}",
            choices=declared.choices or None,
            help=f"{declared.help} Default: {declared.default}.",
        )
    parser.add_argument("--config", type=Path, metavar="FILE", help="A YAML file of settings.")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="One setting; may be repeated.",
    )


def settings_from(args: Namespace) -> Settings:
    """The defaults, then --config, then --set, then the options that name a setting."""
    named = {name: getattr(args, name, None) for name in ("model", "runtime", "min_score")}
    given = {name: value for name, value in named.items() if value is not None}
    return load_settings(args.config, args.set).updated(given)
