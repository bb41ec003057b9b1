"""JupyterLab, in a work folder that outlives it."""

from collections.abc import Mapping

from msgspec.structs import replace

from oarlock.core.values import whole_seconds
from oarlock.frameworks.servers.base import PYTHON, ServerKind
from oarlock.job.plan import SCRIPTS
from oarlock.job.serving import Service
from oarlock.job.serving_plan import FILES_VARIABLE, HOST_VARIABLE, PORT_VARIABLE, ServicePlan

TOKEN_VARIABLE = "JUPYTER_TOKEN"
WORK_VARIABLE, OUTPUT_VARIABLE = "OARLOCK_WORK_DIR", "OARLOCK_JOB_OUTPUT"

# The code is copied only where the folder lacks it, so that edits survive. `link` never replaces a file of the user's.
_PREPARE = f"""link() {{ [ ! -L "$2" ] || rm "$2"; [ -z "$1" ] || [ -e "$2" ] || ln -s "$1" "$2"; }}
mkdir -p "${WORK_VARIABLE}" || exit
{{copy}}
cd "${WORK_VARIABLE}" || exit
link "${OUTPUT_VARIABLE}" output; link "$MODEL_PATH" model
export OARLOCK_OUTPUT_DIR="${{{OUTPUT_VARIABLE}:-$PWD}}"
"""
_COPY_CODE = f'cp -Rn . "${WORK_VARIABLE}" 2>/dev/null'
_LINK_CODE = f'link "$PWD" "${WORK_VARIABLE}/code"'
_SCRIPT = "start_jupyter.py"
_FLAGS = (
    "--no-browser",
    "--allow-root",
    "--port-retries=0",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
)


class JupyterLab(ServerKind):
    name = "notebook"
    summary = "Start JupyterLab."
    fields = ("notebook", "model", "restful_port", "temp_dirs", "subpaths")
    takes_command = False

    def default_version(self) -> str:
        return ""

    def command(self, service: Service, model_path: str | None) -> str:
        job = service.job
        copy = _COPY_CODE if job.code or job.sync else _LINK_CODE if service.notebook.like else ""
        start = f'exec {PYTHON} "${FILES_VARIABLE}/{_SCRIPT}" {whole_seconds(service.notebook.idle_timeout)}'
        address = f'--ip="${HOST_VARIABLE}" --port="${PORT_VARIABLE}"'
        return _PREPARE.replace("{copy}", copy) + " ".join([start, address, *_FLAGS])

    def finish(self, plan: ServicePlan, earlier_files: Mapping[str, bytes]) -> ServicePlan:
        return replace(plan, is_private=True, runs_once=True, files={_SCRIPT: (SCRIPTS / _SCRIPT).read_bytes()})
