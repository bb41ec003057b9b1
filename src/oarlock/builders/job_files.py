"""Read the jobs that `-f` or `--stored-template` names."""

from oarlock.client.catalog import Catalog
from oarlock.config import Config
from oarlock.core.errors import InvalidInputError
from oarlock.formats.document import Document
from oarlock.formats.files import Entry, Stock, entries_of, open_entries
from oarlock.job.options import parse_pair


def read_entries(source: str, is_stored: bool, params: tuple[str, ...]) -> list[Entry]:

    try:
        given = {name: value for pair in params for name, value in parse_pair(pair).items()}
    except InvalidInputError as error:
        raise InvalidInputError(f"--param: {error}") from None
    stock = Stock(given, Catalog(Config().state).specs)
    request = Document("--stored-template", {"name": source, "params": {}}, None, 0)
    return entries_of([request], "", stock) if is_stored else open_entries(source, stock)
