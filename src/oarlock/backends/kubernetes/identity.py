"""Ask a cluster whom it takes the user for."""

from oarlock.core.errors import BackendError
from oarlock.job.status import User
from oarlock.runtime.kubernetes.api import Api, optional

_REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
_ARENAS_SETTINGS = "/api/v1/namespaces/arena-system/configmaps/arena-config"


def current_user(api: Api) -> User:
    if not (review := api.call_unless_missing("POST", _REVIEWS, body={})):
        raise BackendError(f"{api.access.title} cannot say who you are: that needs Kubernetes 1.28.")
    user = review["status"]["userInfo"]
    settings = optional(lambda: [api.call("GET", _ARENAS_SETTINGS).get("data", {})])
    admins = [name.strip() for each in settings for name in each.get("adminUsers", "").split(",")]
    return User(user["username"], tuple(user.get("groups", ())), user["username"] in admins)
