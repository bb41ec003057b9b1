"""The tests of the page share ways to move about in it, and to hold back or lose the server's answers."""

from tests.support import eventually


def go(page, address):
    page.evaluate("address => location.hash = address", address)


def press(scope, label):
    scope.get_by_role("button", name=label, exact=True, disabled=False).click()


def until(page, condition):
    """Like `eventually`, but the page's events are delivered meanwhile."""
    return eventually(lambda: page.evaluate("1") and condition())


def catch_up(page):
    """Return after a round trip to the server, by which the page has handled what had reached it before."""
    page.evaluate("fetch('v1/about').then(answer => answer.json()).then(() => new Promise(requestAnimationFrame))")


def changes_sent(page):
    """Return a list that collects the last part of the path of each request that is no GET."""
    sent = []
    page.on("request", lambda each: each.method == "GET" or sent.append(each.url.split("?")[0].rpartition("/")[2]))
    return sent


def hold(page, method, pattern):
    """Keep such requests from the server, and return a list that collects their routes."""
    held = []
    page.route(pattern, lambda route: held.append(route) if route.request.method == method else route.fallback())
    return held


def lose_next_answer(page, pattern):
    """The next such POST that is no dry run reaches the server, but its answer does not reach the page."""
    lost = []

    def handle(route):
        if lost or route.request.method != "POST" or "dry_run" in (route.request.post_data or ""):
            return route.fallback()
        lost.append(route.fetch())
        return route.abort()

    page.route(pattern, handle)
