"""Read the jobs that `-f` or `--stored-template` names."""

from oarlock.client.catalog import Catalog
from oarlock.config import Config
from oarlock.core.errors import InvalidInputError
from oarlock.formats.document import Document
from oarlock.formats.draft import FindRuntime
from oarlock.formats.files import FileEntry, FileInputs, entries_from_documents, open_entries
from oarlock.job.options import parse_pair


def read_entries(
    source: str, is_stored: bool, params: tuple[str, ...], runtime_file: str | None, find_runtime: FindRuntime
) -> list[FileEntry]:
    try:
        given = {name: value for pair in params for name, value in parse_pair(pair).items()}
    except InvalidInputError as error:
        raise InvalidInputError(f"--param: {error}") from None
    inputs = FileInputs(given, Catalog(Config().state).specs, runtime_file, find_runtime)
    request = Document("--stored-template", {"name": source, "params": {}}, None, 0)
    return entries_from_documents([request], "", inputs) if is_stored else open_entries(source, inputs)
