"""Register a model for a local job: `python -m oarlock.client.register_model HOME collect JOB|register ORDER...`."""

import sys

from oarlock.client.jobs import Client
from oarlock.core.errors import OarlockError
from oarlock.runtime.models.register import Order, announcement


def main(home: str, verb: str, *arguments: str) -> None:
    client = Client("local", home=home, notify=print)
    if verb == "collect":
        client.wait(*arguments)
        return
    order = Order.parse(*arguments)
    version = client.models.create(order.name, from_job=order.job, path=order.path, alias=order.alias)
    print(announcement(order, version))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OarlockError as error:
        sys.exit(f"Error: the model was not registered: {error}")
