"""An argument parser made from the commands and the options classes."""

from __future__ import annotations

import argparse
from dataclasses import Field, fields
from typing import Any, NoReturn

from rgbdet.base.errors import RgbdetError, nearest
from rgbdet.base.version import __version__
from rgbdet.cli.commands import COMMANDS, VALUES, Command
from rgbdet.config.options import SWITCH, flag

GROUPS = {"depth": "estimate, encode, train or evaluate depth alone"}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise RgbdetError(self.prog, message, f"See `{self.prog} --help`.")


def help_of(spec: Field[Any]) -> str:
    values = f": {', '.join(VALUES[spec.name])}" if spec.name in VALUES else ""
    text, bracket, default = spec.metadata["help"].partition(" (default")
    return f"{text}{values}{bracket}{default}"


def title_of(options: type) -> str:
    return (options.__doc__ or "").partition(".")[0].lower()


def usage_of(name: str) -> str:
    return " ".join(["rgbdet", name, *map(str.upper, COMMANDS[name].arguments)])


def make_parser() -> Parser:
    parser = Parser(
        prog="rgbdet", description="Object detection with depth, and whether depth helps."
    )
    parser.add_argument("--version", action="version", version=f"rgbdet {__version__}")
    menus = {"": parser.add_subparsers(metavar="COMMAND", required=True)}
    for name, command in COMMANDS.items():
        group, _, verb = name.rpartition(" ")
        if group not in menus:
            menu = menus[""].add_parser(group, help=GROUPS[group])
            menus[group] = menu.add_subparsers(metavar="COMMAND", required=True)
        own = menus[group].add_parser(
            verb,
            help=command.summary,
            description=command.summary,
            usage=f"{usage_of(name)} [options]",
            prog=f"rgbdet {name}",
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        _add_arguments(own, command)
    return parser


def _add_arguments(parser: argparse.ArgumentParser, command: Command) -> None:
    parser.set_defaults(command=command, parser=parser)
    for name, text in command.arguments.items():
        several, name = "+" if name.endswith("...") else None, name.rstrip(".")
        parser.add_argument(name, metavar=name.upper(), nargs=several, help=text)
    if command.out:
        parser.add_argument("--out", metavar="PATH", help=command.out)
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    if command.dry_run:
        parser.add_argument(
            "--dry-run", action="store_true", help="say what it would cost, and stop"
        )
    for kind in command.options:
        group = parser.add_argument_group(title_of(kind))
        for spec in fields(kind):
            shape: dict[str, Any] = {"metavar": spec.metadata["metavar"]}
            if shape["metavar"] == SWITCH:
                shape = {"action": "store_true"}
            elif str(spec.type).startswith("tuple"):
                shape |= {"nargs": "*", "action": "extend"}
            group.add_argument(flag(spec.name), help=help_of(spec).replace("%", "%%"), **shape)


def parse(arguments: list[str]) -> tuple[Command, dict[str, Any]]:
    """The command, and the options that were really given, still as text."""
    namespace, unknown = make_parser().parse_known_args(arguments or ["--help"])
    given = vars(namespace)
    command, parser = given.pop("command"), given.pop("parser")
    if unknown:
        flags = [flag(spec.name) for kind in command.options for spec in fields(kind)]
        cure = nearest(unknown[0], [*flags, "--out", "--json"]) + f"See `{parser.prog} --help`."
        raise RgbdetError(parser.prog, f"unknown argument {unknown[0]}", cure)
    return command, given
