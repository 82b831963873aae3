import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from skdcr.datasets import load_mat

rng = np.random.default_rng(0)
A, B, SQUARE = rng.random((6, 4)), rng.random((6, 3)), rng.random((6, 6))
SYMMETRIC = SQUARE + SQUARE.T
Y = np.array([2, 1, 3, 3, 2, 2])
ONE_HOT = np.eye(3)[Y - 1]
WORDS = np.array(["cat", "horse", "ox"])[Y - 1]


def make_cell_array(*items):
    array = np.empty(len(items), dtype=object)
    for position, item in enumerate(items):
        array[position] = item
    return array


@pytest.fixture
def load(tmp_path):
    def save_and_load(variables, **arguments):
        scipy.io.savemat(tmp_path / "data.mat", variables)
        return load_mat(tmp_path / "data.mat", **arguments)

    return save_and_load


def assert_views(views, expected):
    for view, matrix in zip(views, expected, strict=True):
        assert_array_equal(view.toarray() if sp.issparse(view) else view, matrix, strict=True)


@pytest.mark.parametrize(
    ("name", "n", "widths", "n_classes"),
    [
        ("3Sources", 169, [3560, 3631, 3068], 6),
        ("ALOI", 1079, [64, 64, 77, 13], 10),
        ("ALOIMGW", 1079, [1079] * 4, None),
        ("ALOI_Per0.3_nan", 1079, [64, 64, 77, 13], 10),
        ("BBCSport", 544, [3183, 3203], 5),
        ("Digit4k", 4000, [30, 30], 4),
        ("Handwritten", 2000, [216, 76, 64, 6, 240, 47], 10),
        ("TM_DS", 200, [2, 2], 2),
        ("WebKB", 203, [1703, 230, 230], 4),
    ],
)
def test_published_files(name, n, widths, n_classes, shared_data):
    views, y = load_mat(shared_data / "files" / f"{name}.mat")
    assert [view.shape for view in views] == [(n, width) for width in widths]
    assert all(sp.issparse(view) == (name == "BBCSport") for view in views)
    assert y is None if n_classes is None else (y.shape, len(set(y))) == ((n,), n_classes)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        pytest.param({"X": make_cell_array(A, B)}, [A, B], id="row cell"),
        pytest.param({"anything": make_cell_array(A, B)[:, None]}, [A, B], id="column cell"),
        pytest.param({"X": make_cell_array(A.T, B.T)}, [A, B], id="samples in columns"),
        pytest.param({"X": make_cell_array(A, B.T)}, [A, B], id="mixed orientation"),
        pytest.param({"X": make_cell_array(sp.csc_array(A.T), B.T)}, [A, B], id="sparse"),
        pytest.param({"X": make_cell_array(A, B[:, :1])}, [A, B[:, :1]], id="one feature"),
        pytest.param({"X": make_cell_array(A, SQUARE)}, [A, SQUARE], id="square among rows"),
        pytest.param({"X": make_cell_array(A.T, SQUARE.T)}, [A, SQUARE], id="square among columns"),
        pytest.param({"W": make_cell_array(SYMMETRIC, SYMMETRIC)}, [SYMMETRIC] * 2, id="graphs"),
        pytest.param(
            {"X": make_cell_array(A, B), "folds": make_cell_array(B, B), "W": SQUARE},
            [A, B],
            id="extras",
        ),
        pytest.param({"set": {"X": make_cell_array(A, B), "name": "pets"}}, [A, B], id="struct"),
        pytest.param({"view2_fea": B, "view1_fea": A}, [A, B], id="number inside the name"),
        pytest.param(
            {f"X{i}": np.tile(B, 2 + i) for i in range(10, 0, -1)},
            [np.tile(B, 2 + i) for i in range(1, 11)],
            id="X1 to X10",
        ),
    ],
)
@pytest.mark.parametrize("labelled", [True, False])
def test_layouts(variables, expected, labelled, load):
    views, y = load(variables | ({"gt": Y} if labelled else {}))
    assert_views(views, expected)
    assert y.tolist() == Y.tolist() if labelled else y is None


@pytest.mark.parametrize("stored", [A, A.T, make_cell_array(A), make_cell_array(A.T)])
def test_labels_determine_the_axis_of_one_view(stored, load):
    assert_views(load({"fea": stored, "gnd": Y})[0], [A])


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        pytest.param({"Y": Y[:, None].astype(float)}, Y, id="doubles"),
        pytest.param({"y": sp.csc_array(Y[:, None] * 1.0)}, Y, id="sparse"),
        pytest.param({"labels": make_cell_array(*Y)}, Y, id="cell of numbers"),
        pytest.param({"truelabel": make_cell_array(Y, Y[:, None])}, Y, id="for each view"),
        pytest.param({"Y1": Y, "Y2": Y}, Y, id="numbered copies"),
        pytest.param({"Y": ONE_HOT}, Y - 1, id="one-hot"),
        pytest.param({"Y": ONE_HOT.T}, Y - 1, id="one-hot in columns"),
        pytest.param({"Y": 2 * ONE_HOT - 1}, Y - 1, id="plus and minus one"),
        pytest.param({"Y": sp.csc_array(ONE_HOT)}, Y - 1, id="sparse one-hot"),
        pytest.param({"label": WORDS}, WORDS, id="char matrix"),
        pytest.param({"label": make_cell_array(*WORDS)}, WORDS, id="cell of strings"),
        pytest.param(
            {"classes": make_cell_array("cat", "horse", "ox"), "y": Y}, Y, id="beside class names"
        ),
        pytest.param({"id": np.arange(6), "y": Y}, Y, id="beside ids"),
        pytest.param({"y": Y + np.array([np.nan, *[0] * 5])}, np.r_[np.nan, Y[1:]], id="unknown"),
    ],
)
def test_labels(variables, expected, load):
    views, y = load({"X1": A, "X2": B} | variables)
    assert_views(views, [A, B])
    assert_array_equal(y, expected, strict=True)


def test_small_integers_do_not_overflow(load):
    (view,), _ = load({"X": np.full((6, 2), 200, dtype=np.uint8), "y": Y})
    assert (view + view == 400).all()


@pytest.mark.parametrize(
    ("variables", "arguments", "expected", "labels"),
    [
        ({"text": A, "image": B}, {"view_keys": ["text", "image"]}, [A, B], None),
        ({"X": A, "Y": B}, {"view_keys": ["X", "Y"]}, [A, B], None),
        ({"X1": A, "X2": B, "W": SQUARE}, {"view_keys": ["X2", "X1"]}, [B, A], None),
        (
            {"train": make_cell_array(A, B), "test": make_cell_array(B, A)},
            {"view_keys": "test"},
            [B, A],
            None,
        ),
        ({"X": make_cell_array(A, B, B, A).reshape(2, 2)}, {"view_keys": "X{2}"}, [B, A], None),
        ({"X": A}, {"samples_in": "rows"}, [A], None),
        ({"X": make_cell_array(A, A)}, {"samples_in": "columns"}, [A.T, A.T], None),
        (
            {"X": make_cell_array(SQUARE, SQUARE), "y": Y},
            {"samples_in": "columns"},
            [SQUARE.T] * 2,
            Y,
        ),
        (
            {"X": make_cell_array(A, B.T, SQUARE)},
            {"samples_in": ["auto", "auto", "rows"]},
            [A, B, SQUARE],
            None,
        ),
        ({"X": make_cell_array(A, B), "species": Y}, {"label_key": "species"}, [A, B], Y),
        ({"X": make_cell_array(A, B), "y": Y, "gt": Y[::-1]}, {"label_key": "y"}, [A, B], Y),
        (
            {"X": make_cell_array(A, B), "y": make_cell_array(Y, Y[::-1])},
            {"label_key": None},
            [A, B],
            None,
        ),
        ({"X": make_cell_array(A, B), "y": Y[:5]}, {"label_key": None}, [A, B], None),
        ({"X": make_cell_array(A, B), "Y": np.ones((6, 2))}, {"label_key": None}, [A, B], None),
    ],
)
def test_ambiguity_names_the_argument_that_resolves_it(
    variables, arguments, expected, labels, load
):
    with pytest.raises(ValueError, match=f"{next(iter(arguments))}=") as error:
        load(variables)
    listing = str(error.value).partition("data.mat holds:")[2]
    assert all(f"\n  {key}" in listing for key in variables)
    assert "6 x " in listing
    views, y = load(variables, **arguments)
    assert_views(views, expected)
    assert_array_equal(y, labels)


@pytest.mark.parametrize(
    ("variables", "arguments", "message"),
    [
        ({}, {}, "(?s)Found no views.*holds: nothing"),
        ({"X": np.ones((2, 3, 4))}, {}, "X: 2 x 3 x 4"),
        ({"X": make_cell_array(A, B[:5])}, {}, "share no number of samples"),
        ({"X": make_cell_array(A, B)}, {"view_keys": "x"}, "'x' is not a matrix"),
        ({"X": make_cell_array(A, B)}, {"view_keys": []}, "empty"),
        ({"X": make_cell_array(A, B)}, {"label_key": "y"}, "'y' is not a variable"),
        ({"X": make_cell_array(A, B)}, {"samples_in": "row"}, "samples_in must be"),
        ({"X": make_cell_array(A, B)}, {"samples_in": ["rows"]}, "list of 2"),
        ({"X": A, "y": Y}, {"samples_in": "columns"}, "do not match"),
    ],
)
def test_errors(variables, arguments, message, load):
    with pytest.raises(ValueError, match=message):
        load(variables, **arguments)


def test_sparse_views_in_version_7_3(tmp_path):
    path, stored = tmp_path / "new.mat", sp.csc_array(A.T)
    with h5py.File(path, "w", userblock_size=512) as file:
        sparse = file.create_group("#refs#/a")
        sparse.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=stored.shape[0])
        sparse.update(
            data=stored.data, ir=stored.indices.astype("u8"), jc=stored.indptr.astype("u8")
        )
        file["#refs#/b"], file["Y"] = B, Y[None] * 1.0
        file["X"] = np.array([[sparse.ref], [file["#refs#/b"].ref]], dtype=h5py.ref_dtype)
        for key, kind in {"#refs#/b": "double", "Y": "double", "X": "cell"}.items():
            file[key].attrs["MATLAB_class"] = np.bytes_(kind)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    views, y = load_mat(str(path))
    assert_views(views, [A, B])
    assert_array_equal(y, Y, strict=True)
    assert views.views[0].indices.dtype == np.int32


@pytest.mark.parametrize("length", [0, 60, 130, 400])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_truncated_file(length, compressed, tmp_path):
    path = tmp_path / "cut.mat"
    scipy.io.savemat(
        path, {"X": np.random.default_rng(0).random((20, 9))}, do_compression=compressed
    )
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ValueError, match=r"cut\.mat is not a complete MATLAB file"):
        load_mat(path)
