"""Asking a candidate's model from the cluster. Rate limits, retries, the budget and the journal stay here."""

from functools import lru_cache, partial

from distributed import secede

from flywheel.core.progress import say
from flywheel.distributed.cluster import Cluster
from flywheel.models.llm import Model, ProviderError, Reply, Request, open_connector
from flywheel.settings.dask import is_loopback
from flywheel.settings.regression import Candidate
from flywheel.workspace import Workspace


def open_model(workspace: Workspace, candidate: Candidate) -> Model:
    address = workspace.settings.dask.address
    # On a worker, the same name would mean another function or another server.
    if candidate.provider == "python" or (is_loopback(candidate.base_url or "") and not is_loopback(address)):
        say(f"The model {candidate.model} lives on this machine, so it is asked from here and not from Dask's workers.")
        return open_connector(candidate)
    return _OnWorkers(workspace, candidate)


class _OnWorkers:
    def __init__(self, workspace: Workspace, candidate: Candidate) -> None:
        self._candidate = candidate.model_dump_json()
        self._cluster = Cluster(workspace)

    def complete(self, request: Request) -> Reply:
        [answer] = self._cluster.run([partial(_complete, self._candidate, request)])
        if isinstance(answer, ProviderError):
            raise answer
        return answer

    def close(self) -> None:
        self._cluster.close()


def _complete(candidate: str, request: Request) -> Reply | ProviderError:
    model = _kept_model(candidate)
    secede()  # type: ignore[no-untyped-call]  # waiting for a server should not take up one of the worker's threads
    try:
        return model.complete(request)
    except ProviderError as error:
        failure = ProviderError(str(error))  # without its context, which holds the client's connection
        vars(failure).update(vars(error))
        return failure


@lru_cache(maxsize=16)
def _kept_model(candidate: str) -> Model:
    return open_connector(Candidate.model_validate_json(candidate))
