"""From PTX text to the structured IR. `translate` takes a kernel through these stages.

| stage | modules |
|---|---|
| parsing and linking | `parse`, `grammar.lark`, `syntax`, `symbols`, `names` |
| inlining every call | `flatten`, `call_graph`, `namespaces`, `lines`, `recursion` |
| the result: straight code | `code`, `statements` |
| nesting the control flow | `flow`, `structure` |
| each instruction's meaning | `instructions/`, `emitter`, `natives`, `special`, `regions` |
| what each pointer is to | `swap_loops`, `origins`, `pointers`, `system_calls` |
| syncs that meet across branches | `warp_syncs` |
"""
