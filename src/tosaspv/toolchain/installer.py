"""The child process that installs one part. Its job comes as JSON, and its error goes to stdout.

rattler has threads that nothing can join or stop, so it gets a process of its own.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import rattler


async def _install(
    channel: str, packages: list[str], downloads: str, draft: str, prefix: str
) -> None:
    """Into `draft`, for use once that is renamed to `prefix`."""
    on_terminal = sys.stderr.isatty()
    # pixi's settings may name mirrors, proxies and certificates.
    client = rattler.Client.from_config(rattler.Config.load_from_default_locations("pixi"))
    records = await rattler.solve(
        [channel],
        packages,
        gateway=rattler.Gateway(Path(downloads, "index"), client=client, show_progress=on_terminal),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        draft,
        Path(downloads, "packages"),
        show_progress=on_terminal,
        client=client,
        alternative_target_prefix=prefix,
    )


if __name__ == "__main__":
    try:
        asyncio.run(_install(**json.load(sys.stdin)))
    except BaseException as error:  # rattler's exceptions share no narrower base.
        print(error, flush=True)
        os._exit(1)
    os._exit(0)
