"""scikit-learn's callbacks."""

import pytest
from numpy.testing import assert_array_equal
from sklearn.callback import FitCallback, ScoringMonitor
from sklearn.pipeline import make_pipeline

from skdcr.datasets import make_attributed_graph

X, _, Y = make_attributed_graph(120, n_clusters=3, n_features=8, separation=7, random_state=0)


class TaskRecorder(FitCallback):
    def __init__(self, last_epoch=None):
        self.tasks, self.last_epoch = [], last_epoch

    def on_fit_task_end(self, estimator, context):
        self.tasks.append((context.task_name, context.task_id))
        return context.task_id == self.last_epoch


def test_each_epoch_is_a_task_and_changes_nothing(make_estimator):
    recorder, expected = TaskRecorder(), make_estimator(3, max_iter=3).fit_transform(X)
    model = make_estimator(3, max_iter=3).set_callbacks(recorder)
    assert_array_equal(make_pipeline(model).fit_transform(X), expected)
    assert recorder.tasks == [("epoch", 0), ("epoch", 1), ("epoch", 2), ("fit", 0)]


def test_a_callback_stops_training(make_estimator):
    assert make_estimator(3, max_iter=9).set_callbacks(TaskRecorder(1)).fit(X).n_iter_ == 2


def test_the_scoring_monitor_gets_fitted_models(make_estimator):
    monitor = ScoringMonitor(scoring_train="adjusted_rand_score")
    make_estimator(3, max_iter=2).set_callbacks(monitor).fit(X, Y)
    scores = monitor.get_logs().train_scores_as_pandas
    assert sorted(scores["task_name"]) == ["epoch", "epoch", "fit"]
    assert scores["adjusted_rand_score"].min() == pytest.approx(1, abs=0.05)
