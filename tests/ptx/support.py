"""Small PTX kernels, made from text."""

import numpy as np

from gpusim.foreign.module import from_texts

HEADER = ".version 8.5\n.target sm_90\n.address_size 64\n"
BITS = {"p": 8, "h": 16, "r": 32, "d": 64}


def module(text):
    return from_texts([(HEADER + text, "test.ptx")])


def kernel(body, parameters=("out",), before=""):
    """`%i` is the thread's index, and each pointer is in a register of its own name."""
    declared = ", ".join(f".param .u64 p_{name}" for name in parameters)
    loads = "".join(f".reg .b64 %{name}; ld.param.u64 %{name}, [p_{name}]; " for name in parameters)
    return module(
        f"{before}\n.entry k({declared}) {{ .reg .pred %p<9>; .reg .b16 %h<9>; "
        f".reg .b32 %r<9>, %i; .reg .b64 %d<9>; {loads} "
        f"mad.lo.u32 %i, %ctaid.x, %ntid.x, %tid.x;\n{body}\n}}"
    )["k"]


def apply(text, result, **columns):
    """The bits of register `result` after `text`, for each row of registers such as `r1=[...]`."""
    count = len(next(iter(columns.values())))
    table = np.zeros((-(-count // 32) * 32, len(columns) + 1), np.uint64)
    body = f"mad.wide.u32 %out, %i, {table.strides[0]}, %out;"
    for at, (name, values) in enumerate(columns.items(), 1):
        table[:count, at] = [int(value) % 2 ** BITS[name[0]] for value in values]
        body += f"ld.global.u{BITS[name[0]]} %{name.replace('p', 'h')}, [%out+{8 * at}];"
        body += f"setp.ne.u16 %{name}, %h{name[1]}, 0;" * (name[0] == "p")
    body += text + f"selp.u16 %h{result[1]}, 1, 0, %{result};" * (result[0] == "p")
    body += f"st.global.u{BITS[result[0]]} [%out], %{result.replace('p', 'h')};"
    kernel(body)[len(table) // 32, 32](table, timing=False)
    return table[:count, 0].tolist()


def per_thread(body, threads=32, before="", **options):
    """What each thread leaves in `%r0`."""
    out = np.zeros(threads, np.uint32)
    store = "\nmad.wide.u32 %out, %i, 4, %out; st.global.u32 [%out], %r0;"
    kernel(body + store, before=before)[1, threads](out, **options)
    return out.tolist()
