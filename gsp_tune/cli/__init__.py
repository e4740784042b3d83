"""The `gsp-tune` command."""

from gsp_tune.cli.commands import main as main
