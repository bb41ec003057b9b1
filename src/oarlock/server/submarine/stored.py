"""Define Submarine's routes for templates and environments, which the server's catalog keeps."""

from typing import Any

from oarlock.client.catalog import CatalogEntry, Collection
from oarlock.formats.submarine_stored import checked_environment, checked_template
from oarlock.job.schema import JsonObject
from oarlock.server.context import ServerContext
from oarlock.server.routing import Router
from oarlock.server.submarine.envelope import read_body

route = Router()
_ID_NAMES: dict[Collection, str] = {"template": "experimentTemplate", "environment": "environment"}


def _add_catalog_routes(collection: Collection, checked: Any) -> None:
    def shown(entry: CatalogEntry) -> JsonObject:
        name = _ID_NAMES[collection]
        return {f"{name}Id": f"{name}_{int(entry.created * 1000)}_{entry.number:04}", f"{name}Spec": entry.spec}

    @route(f"GET /{collection}")
    def every(context: ServerContext) -> list[JsonObject]:
        return list(map(shown, context.catalog.all(collection)))

    @route(f"POST /{collection}")
    def create(context: ServerContext, body: bytes) -> JsonObject:
        return shown(context.catalog.add(collection, checked(read_body(body))))

    @route(f"GET /{collection}/{{name}}")
    def get(context: ServerContext, name: str) -> JsonObject:
        return shown(context.catalog.get(collection, name))

    @route(f"PATCH /{collection}/{{name}}")
    def patch(context: ServerContext, name: str, body: bytes) -> JsonObject:
        given = {key: value for key, value in read_body(body).items() if value is not None}
        return shown(context.catalog.change(collection, name, checked({"name": name} | given)))

    @route(f"DELETE /{collection}/{{name}}")
    def delete(context: ServerContext, name: str) -> JsonObject:
        return shown(context.catalog.remove(collection, name))


_add_catalog_routes("template", checked_template)
_add_catalog_routes("environment", checked_environment)
