//! Runs the Rust samples of the README and the manual as doctests.

macro_rules! pages {
    ($($(#[$only:meta])? $name:ident: $path:literal,)*) => {$(
        $(#[$only])?
        #[doc = include_str!(concat!("../../", $path))]
        struct $name;
    )*};
}

pages! {
    Readme: "README.md",
    Arrays: "docs/arrays.md",
    Counts: "docs/counts.md",
    Distances: "docs/distances.md",
    Correlate: "docs/correlate.md",
    Order: "docs/order.md",
    Matrix: "docs/matrix.md",
    Reductions: "docs/reductions.md",
    Elementwise: "docs/elementwise.md",
    Covariance: "docs/covariance.md",
    Density: "docs/density.md",
    #[cfg(feature = "gpu")]
    Gpu: "docs/gpu.md",
    Registry: "docs/registry.md",
    Runtime: "docs/runtime.md",
    RuntimeMemory: "docs/runtime-memory.md",
    RuntimeKernels: "docs/runtime-kernels.md",
    RuntimeGraphs: "docs/runtime-graphs.md",
    Sparse: "docs/sparse.md",
}
