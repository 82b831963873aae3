"""
A search on a Dask cluster
==========================

joblib's Dask backend spreads the candidates over the workers. On a real cluster, give ``Client``
the scheduler's address; every worker needs skdcr installed.
"""

import joblib
from distributed import Client, LocalCluster
from sklearn.model_selection import GridSearchCV

from skdcr import Graph, IDCRNClustering
from skdcr.datasets import make_attributed_graph
from skdcr.model_selection import WholeData, label_free_scorer

if __name__ == "__main__":
    X, A, _ = make_attributed_graph(2000, homophily=0.4, random_state=0)
    grid = {"teleport": [0.1, 0.2, 0.4], "feature_mix": [0.0, 0.25]}
    model = IDCRNClustering(4, random_state=0)
    search = GridSearchCV(model, grid, cv=WholeData(), scoring=label_free_scorer, n_jobs=-1)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        search.fit(X, adjacency=Graph(A))
    print(search.best_params_)
