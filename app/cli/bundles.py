"""`citewell verify`. It reads only the bundle file and loads no settings."""

import json
from pathlib import Path

from app.cli.output import print_stdout
from app.errors import CitewellError, InvalidInput
from app.services.bundles.serialization import MAX_BUNDLE_BYTES, TOO_LARGE_MESSAGE
lazy from app.services.bundles.verifier import BundleVerificationError, verify_bundle


def read_bundle(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BUNDLE_BYTES + 1)
    except OSError as error:
        raise InvalidInput("cannot_read", f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BUNDLE_BYTES:
        raise InvalidInput("too_large", TOO_LARGE_MESSAGE)
    return content


def verify_file(path: Path, as_json: bool) -> None:
    try:
        bundle = verify_bundle(read_bundle(path))
    except BundleVerificationError as error:
        if as_json:
            print_stdout(json.dumps({"verified": False, "faults": error.errors}))
        raise CitewellError(error.code, "\n  ".join([error.message, *error.errors[1:]])) from None
    claim_count, source_count = len(bundle.result.claims), len(bundle.sources)
    if as_json:
        print_stdout(
            json.dumps(
                {"verified": True, "claims": claim_count, "sources": source_count, "digest": bundle.digest}
            )
        )
    else:
        print_stdout(f"Verified. Claims: {claim_count}. Sources: {source_count}. Digest: {bundle.digest}")
        print_stdout(
            "The report agrees with the sources in this file. That does not prove that they are genuine."
        )
