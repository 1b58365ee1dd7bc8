"""Where the user's settings for conda and mamba say that conda-forge is."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from tosaspv.ir import FileError

_CHANNEL = "conda-forge"


def conda_forge_channel() -> str:
    """The address of a mirror, or else the channel's name."""
    settings: dict[str, Any] = {}
    for path in _files():
        settings |= _read(path)
    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or os.environ.get("MAMBA_CHANNEL_ALIAS")

    def own(key: str) -> Any:
        by_channel = settings.get(key)
        return by_channel.get(_CHANNEL) if isinstance(by_channel, dict) else None

    def listed(addresses: Any) -> list[str]:
        return [x for x in map(str, addresses) if "://" in x] if isinstance(addresses, list) else []

    mirrors = listed(own("mirrored_channels")) + listed(own("custom_multichannels"))
    mirrors += [each for each in listed(settings.get("channels")) if _CHANNEL in each]
    if mirrors:
        return os.path.expandvars(mirrors[0])
    server = own("custom_channels") or alias or settings.get("channel_alias")
    return f"{os.path.expandvars(str(server)).rstrip('/')}/{_CHANNEL}" if server else _CHANNEL


def _files() -> Iterator[Path]:
    """A later one overrides an earlier."""
    home = Path.home()
    config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    roots = filter(None, map(os.environ.get, ("CONDA_ROOT", "MAMBA_ROOT_PREFIX")))
    folders = [Path("/etc/conda"), *map(Path, roots), config / "conda", home / ".conda", home]
    folders += map(Path, filter(None, [os.environ.get("CONDA_PREFIX")]))
    for folder in folders:
        yield from (folder / name for name in (".condarc", "condarc", ".mambarc"))
    yield from map(Path, filter(None, map(os.environ.get, ("CONDARC", "MAMBARC"))))


def _read(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(path.read_bytes())
    except OSError:
        return {}
    except (yaml.YAMLError, RecursionError):
        raise FileError(f"{path}: conda's settings are not valid YAML") from None
    return settings if isinstance(settings, dict) else {}
