import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skdcr import IDCRNClustering
from tests.generators import assert_same_partition

# Two close groups and two distant ones. Three clusters must join one of the pairs.
GROUPS = np.arange(800) % 4
CENTERS = np.array([[0, 0, 0], [0, 7, 0], [25, 0, 0], [25, 0, 7]])
X = CENTERS[GROUPS] + np.random.default_rng(0).normal(size=(800, 3))


@pytest.mark.parametrize("heavy_side", [0, 1])
def test_the_heavier_rows_get_the_finer_clusters(heavy_side, make_estimator):
    is_heavy = heavy_side == GROUPS // 2
    model = make_estimator(3, preprocessing=None).fit(X, row_weight=np.where(is_heavy, 30, 1))
    assert_same_partition(np.where(is_heavy, GROUPS, -1), model.labels_)


def test_counts_of_distinct_rows_give_the_clusters_of_all_rows(make_estimator):
    rng, truth = np.random.default_rng(0), np.arange(6000) % 3
    answers = 1.0 * (
        rng.random((6000, 9)) < np.where(np.arange(9) // 3 == truth[:, None], 0.95, 0.05)
    )
    distinct, inverse, counts = np.unique(answers, axis=0, return_inverse=True, return_counts=True)
    labels = make_estimator(3).fit_predict(distinct, row_weight=counts)
    assert_same_partition(truth, labels[inverse])


def test_weights_follow_ids_and_equal_ones_change_nothing():
    table, model = pd.DataFrame(X).rename(index="r{}".format), IDCRNClustering(3, random_state=0)
    weights = pd.Series(np.where(GROUPS < 2, 9, np.arange(800) % 3), table.index)
    expected = model.fit_predict(table, row_weight=weights)
    assert_array_equal(model.fit_predict(table, row_weight=weights[::-1] * 4), expected)
    assert_array_equal(model.fit_transform(X, row_weight=[2] * 800), model.fit_transform(X))
    for bad in ([1] * 799, [-1] * 800, [0] * 800, [1] * 2 + [0] * 798, [np.nan] * 800, 3):
        with pytest.raises(ValueError, match="row_weight"):
            model.fit(X, row_weight=bad)
