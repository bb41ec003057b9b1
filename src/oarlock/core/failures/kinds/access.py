"""Credentials, downloads and rate limits."""

from oarlock.core.failures.kind import Kind
from oarlock.core.states import Cause

KINDS = (
    Kind(
        "rate-limit",
        Cause.ERROR,
        "too many requests|429 client error|ratelimiterror|rate limit exceeded|rate limit reached|"
        "reduce your request rate|error occurred slowdown|throttlingexception",
        "The server limits the rate of requests. Download once, to a claim that --data mounts, use a token, or "
        "back off and retry.",
    ),
    Kind(
        "gated-model",
        Cause.ERROR,
        "gatedrepoerror|gated repo|is a gated dataset|localtokennotfounderror|invalid user token",
        "Accept the terms on its Hugging Face page, and pass a token that has access: --secret-env "
        "HF_TOKEN=SECRET/KEY, or export it locally.",
    ),
    Kind(
        "unknown-model",
        Cause.ERROR,
        "repositorynotfounderror|is not a valid model identifier|datasetnotfounderror|revisionnotfounderror",
        "Check the name or path. If the repository is private, pass a token with --secret-env HF_TOKEN=SECRET/KEY.",
    ),
    Kind(
        "hub-unreachable",
        Cause.ERROR,
        "couldn't connect to * huggingface|localentrynotfounderror|offlinemodeisenabled|couldn't reach * on the hub",
        "The replica has no network path to the Hub, and no cached copy. Set a proxy with --env, or download "
        "first, mount it with --data and set HF_HOME.",
    ),
    Kind(
        "wandb-login",
        Cause.ERROR,
        "api key not configured|wandb * no api key configured|wandb * not logged in|wandb * api key must be",
        "Pass the key with --secret-env WANDB_API_KEY=SECRET/KEY, or add --env WANDB_MODE=offline.",
    ),
    Kind(
        "wandb-unreachable",
        Cause.ERROR,
        "wandb errors * commerror|run initialization has timed out",
        "Check the network path to W&B, or add --env WANDB_MODE=offline and sync later.",
        unless="401|403|permission",
    ),
    Kind(
        "expired-credentials",
        Cause.ERROR,
        "expiredtoken|token has expired|token is expired|token included in the request is expired|invalid grant|"
        "request has expired",
        "The credentials expired. Renew the Secret, or use a --service-account whose role refreshes them.",
    ),
    Kind(
        "cloud-credentials",
        Cause.ERROR,
        "unable to locate credentials|nocredentialserror|defaultcredentialserror|invalidaccesskeyid|"
        "signaturedoesnotmatch|unable to load aws credentials|noauthwithawsexception|noregionerror|"
        "defaultazurecredential failed|anonymous caller does not have",
        "Pass valid credentials and their region with --env-from-secret or --secret-env, or use a "
        "--service-account that has a cloud role.",
    ),
    Kind(
        "missing-object",
        Cause.MISSING_FILE,
        "nosuchkey|nosuchbucket|error occurred 404 when calling|404 client error|http error 404|error 404 not found",
        "Check the address, or the bucket and the key. Some servers also answer so when credentials lack access.",
    ),
    Kind(
        "certificate",
        Cause.ERROR,
        "certificate verify failed|sslcertverificationerror|ssl certificate problem|pkix path building failed|"
        "certificate signed by unknown authority",
        "Mount the proxy's or server's CA certificate with --config-file, and name it in SSL_CERT_FILE and "
        "REQUESTS_CA_BUNDLE with --env.",
    ),
    Kind(
        "git-login",
        Cause.ERROR,
        "permission denied publickey|could not read username for|host key verification failed|"
        "fatal authentication failed",
        "Give git or ssh its credentials and known_hosts. For --sync-source, use --sync-ssh-secret.",
    ),
    Kind(
        "access-refused",
        Cause.ERROR,
        "401 client error|403 client error|401 unauthorized|403 forbidden|http error 401|http error 403|"
        "accessdenied|error occurred 403|authenticationerror|api core exceptions forbidden|incorrect api key|"
        "error code 401|error code 403|api key client option must be set|error 401|error 403|commerror * permission",
        "The server refused the credentials. Check the token and its permissions, and pass it with --secret-env or "
        "--env-from-secret.",
        regex=r"(?i)http|client|request|denied|forbidden|auth|key|permission",
    ),
    Kind(
        "download-failed",
        Cause.ERROR,
        "max retries exceeded with url|httpsconnectionpool|httpconnectionpool|urlopen error|incompleteread|"
        "chunkedencodingerror|endpointconnectionerror|requests exceptions connectionerror|read operation timed out|"
        "httpx connecterror|httpx readtimeout|server error * for url|could not resolve host|http error 503|"
        "http error 502|consistency check failed|proxyerror|nonmatchingsplitssizeserror",
        "Check the replica's network, DNS and proxy. Use --retry N for a brief outage, or download once to a claim "
        "that --data mounts.",
    ),
    Kind(
        "prompt",
        Cause.ERROR,
        "eof when reading a line|stdin is not a tty|termios error",
        "The program asked a question, and a job has no terminal for input. Give the answer as an argument or with "
        "--env.",
    ),
)
