"""Keep the files of models on claims, in a folder beside those of the jobs."""

import dataclasses
import posixpath
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from msgspec.structs import replace

from oarlock.backends import output
from oarlock.backends.kubernetes.files import KubernetesFiles
from oarlock.backends.kubernetes.models.claim import ModelClaim, open_claim
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.kubernetes.render import runtime_files
from oarlock.backends.kubernetes.render.payload import stored_job
from oarlock.backends.protocols import Place
from oarlock.core.errors import InvalidJobError
from oarlock.core.models import ModelFiles
from oarlock.core.text import Notify, join_words, quote
from oarlock.job.model import Job, Mount
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import CLAIMS, SECRETS, is_being_deleted, name_of, secret_data
from oarlock.runtime.models import files
from oarlock.runtime.models.config_maps import ConfigMapDocuments
from oarlock.runtime.models.files import Progress
from oarlock.runtime.models.register import Order


class KubernetesModels:
    def __init__(self, namespace: Namespace, jobs: KubernetesFiles) -> None:
        self._namespace, self._jobs = namespace, jobs

    @property
    def documents(self) -> ConfigMapDocuments:
        return ConfigMapDocuments(self._namespace.api)

    def collecting(self) -> AbstractContextManager[None]:
        return nullcontext()

    def place(self, wanted: Place, notify: Notify) -> Place:
        api = self._namespace.api
        claims = [name_of(each) for each in api.list(CLAIMS) if not is_being_deleted(each)]
        if wanted.claim in claims:
            return wanted
        if len(claims) == 1 and not wanted.claim:
            notify(f"The files go on claim {claims[0]}, the only one of the namespace.")
            return wanted._replace(claim=claims[0])
        problem = f"{quote(wanted.claim)} is no claim" if wanted.claim else "is missing, and the files need a claim"
        fix = f"Name {join_words(claims, 'or', most=8)}." if claims else "Create one."
        raise InvalidJobError(("storage",), f"{problem} of namespace {api.namespace}. {fix}")

    def add(self, id: str, source: Path, place: Place, progress: Progress) -> ModelFiles:
        pieces = files.pack(files.list_files(source), progress)
        with open_claim(self._namespace, place, may_write=True) as claim:
            answer = claim.answer("receive", _folder(id), progress=progress, input=pieces)
        return _placed(ModelFiles.of(id, files.entry_of(source), answer["listing"]), place)

    def add_output(self, id: str, job: str, path: str, progress: Progress) -> ModelFiles:
        """The files are copied on the claim, by a pod that has the job's own access to it."""
        api, objects = self._namespace.api, self._jobs.find_with_claim(job)
        layout = objects.layout
        user = stored_job(secret_data(api.get(SECRETS, layout.id)), f"Job {job}").pod.run_as_user
        with self._jobs.in_pod(objects, ModelClaim, may_write=True) as claim:
            try:
                answer = claim.answer("copy", f"{layout.id}/output/{path}", _folder(id), progress=progress)
            except files.SourceError as error:
                if str(error) != f"{Path(layout.id, 'output', path)} does not exist":
                    raise
                raise output.not_found(path, None) from None
        return _placed(ModelFiles.of(id, answer["entry"], answer["listing"]), Place(layout.storage, user))

    def has(self, id: str, place: Place) -> bool:
        with open_claim(self._namespace, place, may_write=True) as claim:
            return bool(claim.answer("has", _folder(id), progress=lambda done, total: None))

    def download(self, stored: ModelFiles, folder: Path, progress: Progress) -> files.Listing:
        done = 0

        def counted(piece: bytes) -> bytes:
            nonlocal done
            progress(done := min(done + len(piece), stored.size), stored.size)
            return piece

        with open_claim(self._namespace, Place(stored.claim), may_write=False) as claim:
            return files.unpack(files.as_stream(map(counted, claim.run("send", _folder(stored.id)))), folder)

    def share(self, stored: ModelFiles) -> tuple[str, Mount]:
        path = posixpath.join(keys.SHARED_CLAIM, keys.STORAGE_ROOT, _folder(stored.id), stored.entry)
        return path.rstrip("/"), Mount(claim=stored.claim, path=keys.SHARED_CLAIM)

    def remove(self, stored: ModelFiles) -> None:
        if stored.claim and self._namespace.api.get(CLAIMS, stored.claim):
            with open_claim(self._namespace, Place(stored.claim, stored.user), may_write=True) as claim:
                b"".join(claim.run("remove", _folder(stored.id)))

    def register_step(self, job: Job, order: Order) -> Job:
        pod = replace(job.pod, image_pull_policy="IfNotPresent", service_account=keys.MODELS_ACCOUNT)
        command = [*runtime_files.command("models.register"), *order.arguments()]
        return replace(job, command=command, image=self._namespace.helper.image, pod=pod, working_dir=keys.OWN_CODE)


def _folder(id: str) -> str:
    if not id.replace("-", "").isalnum():  # It comes from a ConfigMap, which anyone may have edited.
        raise files.SourceError(f"{quote(id)} is not the id of a model's files")
    return f"{files.FOLDER}/{id}"


def _placed(stored: ModelFiles, place: Place) -> ModelFiles:
    return dataclasses.replace(stored, claim=place.claim, user=place.user)
