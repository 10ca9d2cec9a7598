"""The launches that the timing model was developed against: of development.cu, and the catalog."""

from primitives import catalog

K, M = 1 << 10, 1 << 20


def array(count, init="pattern", dtype="float32", **more):
    return {"dtype": dtype, "count": count, "init": init, **more}


def output(count, dtype="float32"):
    return array(count, "zeros", dtype)


def indices(count, below):
    return array(count, "random", "int32", below=below)


def launch(kernel, grid, block, *args):
    grid, block = ([each] if isinstance(each, int) else list(each) for each in (grid, block))
    args = [{"dtype": "int32", "value": arg} if isinstance(arg, int) else arg for arg in args]
    return {"kernel": kernel, "grid": grid, "block": block, "args": args}


def flat(kernel, threads, *args):
    return launch(kernel, threads // 256, 256, *args)


def square(kernel, n, block, *args):
    return launch(kernel, (n // block[0], n // block[1]), block, *args)


def _copies():
    for n in (256 * K, 4 * M):
        yield flat("fill", n, output(n))
        yield flat("copy_bytes", n, array(n, dtype="uint8"), output(n, "uint8"))
        yield flat("copy_vec2", n // 2, array(n), output(n))
        yield flat("copy_unrolled", n // 8, array(n), output(n))
        yield flat("copy_chunks", n // 8, array(n), output(n))
        yield launch("saxpy", 528, 256, array(n), output(n), n)
        yield flat("split_fields", n // 2, array(3 * n // 2), output(3 * n // 2), n // 2)
    for shifts in ((1, 0), (0, 1)):
        yield flat("copy_shifted", 4 * M, array(4 * M + 1), output(4 * M + 1), *shifts)
    yield flat("copy_unrolled", 2 * M, array(16 * M), output(16 * M))


def _scatters():
    for stride in (2, 8, 32):
        yield flat("scatter_strided", M, array(M), output(stride * M), stride)
    for size in (4 * K, M, 16 * M):
        yield flat("scatter_hashed", M, array(M), output(size), size - 1)
        yield flat("gather_indexed", M, indices(M, size), array(size), output(M))
        yield flat("scatter_add", M, indices(M, size), array(M), output(size))
    for n, block in ((512, (32, 8)), (2048, (32, 8)), (2048, (16, 16))):
        yield square("transpose_by_reads", n, block, array(n * n), output(n * n), n)


def _stencils_and_scans():
    for side in (256, 1024, 2048):
        n = side * side
        yield flat("stencil3", n, array(n), output(n), n)
        yield flat("stencil_shared", n, array(n + 8), output(n))
        yield square("stencil5", side, (32, 8), array(n), output(n), side)
        yield square("blur", side // 2, (16, 16), array(n // 4), output(n // 4), side // 2)
    for n in (32 * K, 2 * M):
        x, y = array(n, dtype="int32"), output(n, "int32")
        yield flat("scan_doubling", n, x, y)
        yield flat("scan_shuffle", n, x, y)
        yield flat("scan_tree", n // 2, x, y)
        yield flat("sum_interleaved", n, array(n), output(n // 256))
        yield flat("compact", n, x, y, output(1, "int32"))


def _histograms():
    for bins in (4, 16, 256, 64 * K):
        yield flat("histogram_global", M // 4, indices(M // 4, bins), output(bins, "int32"))
    for blocks, bins in ((264, 256), (1056, 256), (1056, 4), (4096, 256)):
        yield launch("histogram_shared", blocks, 256, indices(M, bins), output(256, "int32"), M)
    for bins in (16, 256):
        yield launch("histogram_weighted", 528, 256, indices(M, bins), output(256), M)


def _rows():
    for rows, n in ((1024, 1024), (16 * K, 256), (64 * K, 32)):
        x, y = array(rows * n), output(rows)
        yield flat("rows_by_thread", rows, x, y, n)
        yield flat("rows_by_thread_rolled", rows, x, y, n)
        yield flat("columns_by_thread", rows, x, y, n, rows)
        yield flat("rows_by_warp", rows * 32, x, y, n)
        yield flat("softmax", rows * 32, x, output(rows * n), n)
    for n in (128, 256, 512):
        args = array(n * n), array(n * n), output(n * n), n
        for kernel, side in (("matmul_naive", 16), ("matmul16", 16), ("matmul32", 32)):
            yield square(kernel, n, (side, side), *args)


def _divergent():
    for side in (128, 512):
        n = side * side
        yield flat("collatz", n, output(n, "int32"))
        yield flat("uneven_loop", n, indices(n, 128), output(n))
        yield flat("two_paths", n, indices(n, 256), output(n), 32)
        yield flat("two_paths", n, indices(n, 1), output(n), 32)
        yield square("mandelbrot", side, (16, 16), output(n, "int32"), side)
        ordered = array(n, "ascending", "int32")
        yield flat("binary_search", n, indices(n, n), ordered, output(n, "int32"), n)


def launches():
    groups = _copies, _scatters, _stencils_and_scans, _histograms, _rows, _divergent
    return [case for group in groups for case in group()]


SMALL = {"n": 64 * K, "rows": 256, "columns": 256, "blocks": 64, "waves": 64, "length": 1024}
LARGE = {"n": 4 * M, "rows": 2 * K, "columns": 2 * K, "blocks": 8 * K, "waves": 8 * K}
LARGE["length"] = 64 * K


def catalog_launches():
    return [
        {"entry": name, "settings": {k: v for k, v in sizes.items() if k in entry.parameters}}
        for name, entry in catalog.ENTRIES.items()
        if entry.instruction_set != "amd"
        for sizes in (SMALL, LARGE)
    ]
