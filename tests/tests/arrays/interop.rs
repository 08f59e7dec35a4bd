use std::fs;
use std::path::PathBuf;

use ndarray::{Array2, ShapeBuilder};
use quernel::{Array, Complex, DType, Error, Fault, HostArray, Slice, UsmType, s};

use crate::{blame, counting, queue};

#[test]
fn ndarray_views_of_any_layout_are_arguments() {
    let table = Array2::from_shape_fn((4, 6), |(i, j)| (6 * i + j) as f64);
    let row = table.row(1);
    let shared = [
        table.view(),
        table.t(),
        table.slice(ndarray::s![..;-1, ..]),
        row.broadcast((3, 6)).unwrap(),
    ];
    for view in shared
        .into_iter()
        .chain([table.slice(ndarray::s![1..;2, ..;-3]), table.slice(ndarray::s![..0, ..])])
    {
        let copy = quernel::astype(view, DType::F64).run().unwrap();
        assert_eq!(copy.into_ndarray::<f64>().unwrap(), view.into_dyn());
    }
    for view in shared {
        assert_eq!(
            HostArray::try_from(view).unwrap().to_ndarray::<f64>().unwrap().as_ptr(),
            view.as_ptr()
        );
    }
}

#[test]
fn owned_ndarrays_go_in_and_out_with_no_copy() {
    for by_columns in [false, true] {
        let table = Array2::from_shape_fn((4, 6).set_f(by_columns), |(i, j)| (6 * i + j) as i64);
        let (expected, address) = (table.clone().into_dyn(), table.as_ptr());
        let array = Array::from_ndarray(queue(), table).unwrap();
        {
            let view = array.slice(s![Slice::step(-1), 1..]).unwrap().host_view().unwrap();
            assert_eq!(
                view.array().to_ndarray::<i64>().unwrap(),
                expected.slice(ndarray::s![..;-1, 1..]).into_dyn()
            );
        }
        let back = array.into_ndarray::<i64>().unwrap();
        assert_eq!((back.as_ptr(), &back), (address, &expected));
    }
}

fn file(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("arrays-{name}.npy"))
}

fn read_bytes(name: &str, header: &str, data: &[u8]) -> quernel::Result<Array> {
    let length = (header.len() as u16 + 1).to_le_bytes();
    fs::write(
        file(name),
        [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), b"\n", data].concat(),
    )
    .unwrap();
    Array::read_npy(queue(), file(name))
}

#[test]
fn npy_files_round_trip_every_dtype_and_layout() {
    for &dtype in DType::ALL {
        let table = counting(&[3, 4]).astype(dtype).unwrap();
        let on_device = Array::copy_of((queue(), UsmType::Device), &table).unwrap();
        let part = |slices: &[Slice]| table.slice(slices).unwrap();
        for array in [
            table.transpose(),
            part(s![Slice::step(-2), 1..]),
            part(s![1, 1]),
            part(s![..0]),
            on_device,
        ] {
            array.write_npy(file("trip")).unwrap();
            let read = Array::read_npy(queue(), file("trip")).unwrap();
            assert_eq!((read.dtype(), read.shape()), (dtype, array.shape()));
            assert_eq!(
                read.to_vec::<Complex<f64>>().unwrap(),
                array.to_vec::<Complex<f64>>().unwrap()
            );
        }
    }
}

#[test]
fn npy_files_of_the_other_byte_order_are_read() {
    let data: Vec<u8> =
        [1.0f32, 2.0, 3.0, 4.0].iter().flat_map(|part| part.to_be_bytes()).collect();
    let read = read_bytes("big", "{'descr': '>c8', 'fortran_order': False, 'shape': (2,)}", &data)
        .unwrap();
    assert_eq!(
        read.to_vec::<Complex<f32>>().unwrap(),
        [Complex::new(1.0, 2.0), Complex::new(3.0, 4.0)]
    );
}

#[test]
fn unusable_npy_files_say_why() {
    let missing = Array::read_npy(queue(), file("missing")).unwrap_err();
    assert!(
        matches!(missing, Error::System(_)) && missing.to_string().contains("arrays-missing.npy"),
        "{missing}"
    );
    for (descr, shape, cause) in [
        ("'<f8'", "(3,)", "ends before"),
        ("'<f8'", "(1000000000000, 1000)", "ends before"),
        ("'<f8'", "(1099511627776, 1099511627776)", "too many"),
        ("'<U3'", "(1,)", "not plain numbers"),
        (&"[".repeat(40), "(1,)", "not plain numbers"),
        ("'|O'", "(1,)", "not plain numbers"),
        ("[('a', '<f8')]", "(1,)", "not plain numbers"),
    ] {
        let result = read_bytes(
            "bad",
            &format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"),
            &[0; 16],
        );
        assert!(result.as_ref().unwrap_err().to_string().contains(cause), "{result:?}");
        assert_eq!(blame(result), ("path", Fault::Value));
    }
    fs::write(file("text"), "a,b\n1,2\n").unwrap();
    assert_eq!(blame(Array::read_npy(queue(), file("text"))), ("path", Fault::Value));
}
