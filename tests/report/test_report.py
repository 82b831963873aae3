import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from sklearn.neighbors import KNeighborsClassifier

from skdcr import (
    CCGLMultiViewClustering,
    IDCRNClustering,
    compute_map,
    rename_clusters,
    write_report,
)

MARKUP = '</title></script><img src=x onerror="window.injected=1">{{ 7 * 7 }}&amp;'


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Two partitions of rows whose ids, values and names all hold markup."""
    rng = np.random.default_rng(0)
    first, second = rng.integers(2, size=(2, 240))
    table = pd.DataFrame(rng.normal(size=(240, 4)) + 8 * np.c_[first, first, second, second])
    table = table.rename(columns=f"{{}} {MARKUP[:50]}".format, index="<b>{}".format)
    table["note"] = MARKUP
    model = rename_clusters(CCGLMultiViewClustering(2, random_state=0).fit(table), {0: MARKUP})
    path = tmp_path_factory.mktemp("report") / "report.html"
    return model, table, write_report(model, table[::-1], path, title=MARKUP), path


@pytest.fixture(scope="module")
def browser():
    if (executable := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_works_offline_and_keeps_text_as_text(report, browser, width):
    model, table, result, path = report
    page, requests, errors = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(path.as_uri())
    assert requests == [path.as_uri()] and not errors
    assert page.title() == page.inner_text("h1") == MARKUP
    assert page.evaluate("window.injected") is None and not page.locator("img").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    cards = page.locator(".card").all_inner_texts()
    assert len(cards) == 1 + len(model.alternatives_) == 3 and MARKUP in cards[0]
    for card, cluster in zip(cards, result.descriptions, strict=False):
        assert f"{cluster.size} rows" in card and f"{cluster.example_labels[0]} " in card
        assert "Doubtful rows" in card
    assert page.locator(".level.fitted div").count() == 2

    assert page.locator("circle").count() == 240
    page.locator("circle").nth(5).hover(force=True)
    row_id, _, rest = page.inner_text("#tooltip").partition(" in ")
    assert rest.startswith(MARKUP) == (model.labels_[table.index.get_loc(row_id)] == 0)
    assert f"{table.loc[row_id].iloc[0]:.3g}" in rest


def test_a_notebook_shows_the_same_page(report, browser):
    page = browser.new_page()
    page.set_content(f"<h1>Notebook</h1>{report[2]._repr_html_()}")
    assert page.frame_locator("iframe").locator("h1").inner_text() == MARKUP
    assert page.locator("h1").count() == 1


def test_every_row_has_coordinates_among_its_cluster(report):
    model = report[0]
    coordinates = compute_map(model, max_points=60)
    assert coordinates.shape == report[2].coordinates.shape == (240, 2)
    classifier = KNeighborsClassifier(1).fit(coordinates[::2], model.labels_[::2])
    assert classifier.score(coordinates[1::2], model.labels_[1::2]) == 1


@pytest.mark.filterwarnings("ignore:1 of 9 rows")
def test_tiny_data_one_cluster_and_a_graph_without_features(graph_data):
    X = np.r_[np.random.default_rng(0).normal(size=(8, 2)), [[np.nan, np.nan]]]
    for n_clusters in (1, 4):
        result = write_report(IDCRNClustering(n_clusters, random_state=0).fit(X), X)
        assert f"9 rows in {n_clusters} cluster" in result.html and "1 row has no" in result.html
        assert np.isnan(result.coordinates).any(1).tolist() == [False] * 8 + [True]
    model = IDCRNClustering(4, random_state=0).fit(None, adjacency=graph_data[1][:100, :100])
    assert write_report(model, None).html.count("<circle") == (model.labels_ >= 0).sum()
