"""Converts files with LibreOffice, which writes the formats that no Python library does."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

IS_INSTALLED = shutil.which("soffice") is not None
_PROFILE_DIRECTORY = TemporaryDirectory()  # Shared by all conversions: creating a profile is slow.


def convert_file(data, source_suffix, target_suffix):
    with TemporaryDirectory() as directory:
        source = Path(directory, f"file{source_suffix}")
        source.write_bytes(data)
        profile = f"-env:UserInstallation={Path(_PROFILE_DIRECTORY.name).as_uri()}"
        options = ["--headless", "--convert-to", target_suffix[1:], "--outdir", directory]
        subprocess.run(["soffice", profile, *options, source], check=True, capture_output=True, timeout=600)
        return source.with_suffix(target_suffix).read_bytes()
