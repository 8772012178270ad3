"""`run --cluster`: Dask takes the worker pool's place."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_clusters() -> dict[str, str]:
    return {"dask": "pointsmith_plugins.cluster.client:DaskCluster"}
