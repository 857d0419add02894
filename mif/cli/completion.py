"""`mif completion`."""

import click
lazy from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def print_completion_script(shell: str) -> None:
    """Print the completion script for a shell.

    For bash, add this to ~/.bashrc: eval "$(mif completion bash)"
    """
    completion_class = get_completion_class(shell)
    assert completion_class is not None
    root_command = click.get_current_context().find_root().command
    click.echo(completion_class(root_command, {}, "mif", "_MIF_COMPLETE").source())
