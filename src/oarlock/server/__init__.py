"""This package is `oarlock server`: the web page, its routes and Submarine's, as a thin layer on the client.

The names below are imported on first use, because they need the optional `server` extra.
"""

from typing import TYPE_CHECKING

from oarlock.core.lazy import lazy_exports

if TYPE_CHECKING:
    from oarlock.server.app import create_app as create_app
    from oarlock.server.app import serve as serve
    from oarlock.server.context import ServerContext as ServerContext
else:
    __getattr__ = lazy_exports(
        __name__, {"oarlock.server.app": "create_app serve", "oarlock.server.context": "ServerContext"}
    )
