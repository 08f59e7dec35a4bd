import copy
import gc
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import quernel as q

TABLE = np.array([[2.0, 0.0, 4.0], [0.0, 0.0, 5.0]])


def messy():
    return sp.csr_array(([1.0, 2.0, 3.0], [2, 0, 2], [0, 3, 3]), shape=(2, 3))


@st.composite
def scipy_matrices(draw):
    """CSR or CSC, unsorted and with duplicates."""
    lines, length = draw(st.integers(1, 5)), draw(st.integers(1, 5))
    entries = [draw(st.lists(st.integers(0, length - 1), max_size=6)) for _ in range(lines)]
    index = draw(st.sampled_from([np.int32, np.int64]))
    indices = np.array([at for line in entries for at in line], index)
    indptr = np.cumsum([0, *map(len, entries)]).astype(index)
    dtype = draw(st.sampled_from([bool, np.int8, np.uint64, np.float32, float, complex]))
    matrix = sp.csr_array(
        ((np.arange(len(indices)) % 4).astype(dtype), indices, indptr), (lines, length)
    )
    return matrix.T if draw(st.booleans()) else matrix


@given(scipy_matrices())
def test_conversions_agree_with_scipy_and_leave_its_arrays_alone(original):
    before = [part.copy() for part in (original.data, original.indices, original.indptr)]
    matrix, dense = q.Matrix(original), original.toarray()
    assert (matrix.shape, matrix.format, matrix.nnz) == (
        original.shape,
        original.format,
        original.nnz,
    )
    assert_array_equal(matrix.asnumpy(), dense, strict=True)
    assert_array_equal(matrix.T.to_dense("F").numpy_view(), dense.T)
    assert [matrix[cell] for cell in np.ndindex(dense.shape)] == dense.ravel().tolist()
    for converted in (matrix.to_csr(), matrix.to_csc()):
        want = original.asformat(converted.format, copy=True)
        want.sum_duplicates()
        got = converted.to_scipy()
        for part in ("data", "indices", "indptr"):
            assert_array_equal(getattr(got, part), getattr(want, part))
    for part, saved in zip((original.data, original.indices, original.indptr), before, strict=True):
        assert_array_equal(part, saved)


@pytest.mark.parametrize("shape", [(300, 2_000), (60_000, 9), (3, 300_000)])
def test_a_large_matrix_changes_its_format_as_in_scipy(shape):
    draws = np.random.default_rng(0).random(shape)
    # Early columns are full, and the last ones empty.
    rows = sp.csr_array(np.where(draws < np.linspace(1.2, -0.5, shape[1]), draws, 0))
    got, want = q.Matrix(rows).to_csc().to_scipy(), rows.tocsc()
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(got, part), getattr(want, part))


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_every_scipy_format_comes_in(format, kind):
    original = getattr(sp, f"{format}_{kind}")(TABLE)
    matrix = q.Matrix(original)
    assert matrix.format == ("csc" if format == "csc" else "csr")
    assert_array_equal(matrix.asnumpy(), TABLE)
    assert_array_equal(q.pdist(original, "cityblock"), [3.0])


@pytest.mark.parametrize("original", [sp.csr_array(TABLE), sp.csc_matrix(TABLE)])
def test_compressed_arrays_are_shared_both_ways_unless_copied(original):
    back = q.Matrix(original, copy=False).to_scipy()
    copies = [q.Matrix(original, copy=True).to_scipy(), q.Matrix(original).to_scipy(copy=True)]
    for part in ("data", "indices", "indptr"):
        assert np.shares_memory(getattr(back, part), getattr(original, part))
        assert not any(
            np.shares_memory(getattr(one, part), getattr(original, part)) for one in copies
        )
    for refused in [(original.tocoo(),), (original, np.float32)]:
        with pytest.raises(ValueError, match="copy"):
            q.Matrix(*refused, copy=False)
    assert q.Matrix(original, np.float32).dtype == np.float32


@pytest.mark.parametrize("order", ["C", "F"])
def test_dense_memory_is_borrowed_or_copied_and_views_keep_it(order):
    source = TABLE.copy(order)
    borrowed, copied = q.Matrix(source), q.Matrix(source, copy=True)
    borrowed[1, 0] = 7
    assert (source[1, 0], copied[1, 0], borrowed.T.get(0, -1)) == (7, 0, 7)
    assert np.shares_memory(np.asarray(borrowed.data), source)
    assert borrowed.data.tolist() == source.ravel(order).tolist()
    assert borrowed.copy().numpy_view().flags[order]
    assert_array_equal(q.Matrix.from_flat(TABLE.ravel(order), (2, 3), order=order), TABLE)

    zeros = q.Matrix.zeros((2, 3), np.float32, order=order)
    view = zeros.numpy_view()
    zeros.copy_from(TABLE)
    view[0, 1] = 1
    assert view.flags[order] and zeros[0, 1] == 1
    del zeros, borrowed, source
    gc.collect()
    assert view.tolist() == [[2, 1, 4], [0, 0, 5]]


def test_a_dense_matrix_is_an_array_to_every_function():
    matrix = q.Matrix(TABLE, copy=True)
    assert (matrix.height, matrix.width, matrix.is_sparse, matrix.format) == (2, 3, False, "dense")
    assert matrix.device == matrix.queue.device
    assert q.mean(matrix, axis=0).tolist() == [1, 0, 4.5]
    assert q.asarray(matrix).usm_type == "shared"
    out = q.Matrix.zeros((2, 2))
    assert q.cdist(matrix, TABLE, "cityblock", out=out) is out
    assert out.asnumpy().tolist() == [[0, 3], [3, 0]]
    for sparse in (matrix.to_csr(), sp.csr_array(TABLE)):
        for function in (q.mean, q.asarray):
            with pytest.raises(TypeError, match="dense input"):
                function(sparse)


def test_rows_patterns_and_filling():
    matrix = q.Matrix(messy())
    assert (matrix.row_columns(0), matrix.row_entries(0)) == ([0, 2], [(0, 2.0), (2, 4.0)])
    pattern = q.Matrix.zeros((2, 3), format="csr", has_values=False)
    view = pattern.T
    pattern.fill(None, [2, 1], [0, 0, 2])
    assert repr(view) == "Matrix(3 x 2 bool, csc pattern, 2 entries)"
    assert view.to_scipy().toarray().tolist() == [[0, 0], [0, 1], [0, 1]]
    assert pattern.row_entries(1) == [(1, True), (2, True)]
    assert not pattern.copy().has_values and pattern.astype("f4").data.tolist() == [1, 1]
    assert pattern.to_csc(np.int64).indices.dtype == np.int64
    valued = q.Matrix.zeros((2, 3), np.float32, format="csc")
    valued.fill([6], [1], [0, 1, 1, 1])
    with pytest.raises(ValueError, match=r"indices\[0\], in column 0, is 2"):
        valued.fill([7], [2], [0, 1, 1, 1])
    assert (valued[1, 0], valued.dtype) == (6, np.float32)
    valued.fill([], [], [0, 0, 0, 0])
    assert valued.nnz == 0


def test_device_memory_is_copied_out():
    for original in (TABLE, sp.csr_array(TABLE)):
        matrix = q.Matrix(original, usm_type="device")
        matrix[0, 0] = 1
        assert (matrix.usm_type, matrix.data.asnumpy()[0]) == ("device", 1)
        assert_array_equal(matrix.to_scipy().toarray(), matrix.asnumpy())


def test_out_of_range_and_unsupported_are_different_errors():
    sparse, dense = q.Matrix(messy()), q.Matrix(TABLE, usm_type="device")
    for matrix in (sparse, dense):
        for cell in [(2, 0), (0, 3), (-3, 0), (0, 2**70)]:
            with pytest.raises(IndexError, match="out of range"):
                matrix[cell]
    for unsupported in [
        lambda: sparse.set(1, 1, 1.0),
        lambda: sparse.T.row_columns(0),
        sparse.numpy_view,
        dense.numpy_view,
        lambda: dense.row_entries(0),
        lambda: dense.fill([], [], [0, 0, 0]),
        lambda: sparse.fill(None, [], [0, 0, 0]),
    ]:
        with pytest.raises(NotImplementedError):
            unsupported()
    for mistake in [
        lambda: q.Matrix([1.0]),
        lambda: q.Matrix(sp.coo_array([1.0])),
        lambda: q.Matrix.zeros((1, -1)),
        lambda: q.Matrix.zeros((1, 1), format="coo"),
        lambda: q.Matrix.from_flat([1, 2, 3], (2, 2)),
        lambda: dense.copy_from(TABLE[0]),
    ]:
        with pytest.raises(ValueError):
            mistake()


def test_borrowed_structure_that_changes_is_caught_when_read():
    original = messy()
    matrix = q.Matrix(original)
    original.indices[1] = 3
    for read in (
        matrix.asnumpy,
        matrix.to_csc,
        lambda: q.pdist(original),
        lambda: q.Matrix(original),
    ):
        with pytest.raises(ValueError, match=r"indices\[1\], in row 0, is 3: there are 3 columns"):
            read()


@pytest.mark.parametrize(
    "matrix",
    [
        q.Matrix(TABLE, np.float16, usm_type="device"),
        q.Matrix(TABLE).T,
        q.Matrix(messy()),
        q.Matrix.from_parts(None, [1], [0, 1], (2, 1), format="csc"),
    ],
    ids=repr,
)
def test_pickling_and_copying(matrix):
    for back in (pickle.loads(pickle.dumps(matrix)), copy.deepcopy(matrix)):
        assert (repr(back), back.usm_type) == (repr(matrix), matrix.usm_type)
        assert_array_equal(back.asnumpy(), matrix.asnumpy())
        assert matrix.is_sparse or back.array.strides == matrix.array.strides


def test_format_1_pickles_open():
    def stored(version, form, *arrays):
        lists = [
            b"cnumpy\narray\n((" + items + b"lVint32\ntR" if items else b"N" for items in arrays
        ]
        head = b"cquernel._matrix\n_unpickle\n(I%d\nV%s\n(I1\nI2\ntVhost\n" % (version, form)
        return head + b"".join(lists) + b"tR."

    sparse = [b"I0\nI1\n", b"I1\n"]
    for form, arrays, want in [
        (b"F", [b"I0\nI7\n"], "Matrix(1 x 2 int32, dense)"),
        (b"csr", [*sparse, b"I7\n"], "Matrix(1 x 2 int32, csr, 1 entries)"),
        (b"csr", [*sparse, None], "Matrix(1 x 2 bool, csr pattern, 1 entries)"),
    ]:
        back = pickle.loads(stored(1, form, *arrays))
        assert (repr(back), back.usm_type) == (want, "host")
        assert back.asnumpy().tolist() == [[0, 7 if back.has_values else True]]
    with pytest.raises(ValueError, match="newer quernel"):
        pickle.loads(stored(99, b"coo"))


def test_no_sum_wraps_and_no_write_is_lost():
    doubled = sp.coo_array((np.int8([100, 7, 100]), ([1, 0, 1], [0, 1, 0])))
    assert q.Matrix(doubled.astype(np.int16)).asnumpy().tolist() == [[0, 7], [200, 0]]
    doubled = sp.coo_array((np.int8([100, 7, 100]), ([1, 0, 1], [0, 1, 0])))
    with pytest.raises(OverflowError):
        q.Matrix(doubled).asnumpy()
    with pytest.raises(ValueError, match="read-only"):
        q.Matrix(np.zeros((2, 3))[:, ::2]).data[0] = 9
