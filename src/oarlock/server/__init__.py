"""`oarlock server`: the web page, its routes, and Submarine's. A thin front door on the client."""
