"""The one way that files are fetched."""

import shutil
import time
import zipfile
from pathlib import Path, PurePosixPath

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

TIMEOUT_SECONDS = 30
ATTEMPTS = 4
RETRIES = Retry(
    total=5,
    connect=1,
    read=1,
    other=0,
    status_forcelist=(429, 500, 502, 503, 504),
    backoff_factor=1,
    retry_after_max=120,
    raise_on_status=False,
)


def download(url: str, path: Path) -> None:
    """Saves a URL as a file. `requests` checks certificate and length, and honours `HTTPS_PROXY`.

    `RETRIES` covers a request only until its headers arrive, so a body that breaks off or stalls
    is asked for again here.
    """
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRIES))
        for attempt in range(1, ATTEMPTS + 1):
            with session.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
                response.raise_for_status()
                try:
                    with path.open("wb") as file:
                        file.writelines(response.iter_content(2**20))
                    return
                except requests.RequestException:
                    if attempt == ATTEMPTS:
                        raise
            time.sleep(RETRIES.backoff_factor * attempt)


def unpack(archive: Path, folder_inside: str) -> None:
    """Replaces a zip file by the files of one of its folders.

    Only their base names are used, so no name in the archive can lead outside its own folder.
    """
    with zipfile.ZipFile(archive) as members:
        for member in members.infolist():
            inside = PurePosixPath(member.filename)
            if str(inside.parent) == folder_inside and not member.is_dir():
                with (
                    members.open(member) as source,
                    archive.with_name(inside.name).open("wb") as to,
                ):
                    shutil.copyfileobj(source, to)
    archive.unlink()
