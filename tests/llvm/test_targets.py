"""Code for other processors and systems: it must build, and run where this machine can run it."""

import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from support.native import assert_agrees, module_of, whole_numbers

import eqsat
from eqsat.llvm import target
from eqsat.llvm.codegen.elementwise import c_library_symbols
from eqsat.llvm.host import kernel, machine, runtime
from eqsat.llvm.target import Target, host

ELF, MACH_O, COFF = b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\x64\x86"
AVX512 = "+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512dq,+avx512vl"
TARGETS = {
    Target("aarch64-unknown-linux-gnu", "generic"): ELF,
    Target("arm64-apple-darwin23.0.0", "apple-m1"): MACH_O,
    Target("x86_64-pc-windows-msvc", "haswell", "+avx2,+fma,+f16c"): COFF,
    Target("x86_64-unknown-linux-gnu", "x86-64"): ELF,
    Target("x86_64-unknown-linux-gnu", "skylake-avx512", AVX512): ELF,
}
NEST = """
    def f(x: float32[n, 3], h: float16[n], k: uint8[n], counts: int64[9]):
        out = allocate(float32[n])
        for block in parallel(2):
            scratch = allocate(float32[2000])
            scratch[index(k[block])] = x[block, 0]
            call(depth(block), d=index)
            atomic_add(counts[index(scratch[index(k[block])])], int64(d))
        for i in vector(n):
            out[i] = max(floor(x[i, 0] / 2.0), x[n - 1 - i, 2] % 3.0)
            if k[i] > 3:
                h[i] = h[i] * float16(x[i, 1]) + float16(counts[index(k[i])] // 3)
            reduce_add(counts[0], int64(k[i] // 3))
        return out

    def depth(j: index):
        if j == 0:
            return 1
        call(depth(j - 1), r=index)
        return r + 1
"""
MATHS = "sum(where(x > 0, exp(-x) * sin(x), tanh(x) + x ** x), axis=1)"


@pytest.fixture
def pretend(monkeypatch):
    """Make the compiler take this machine for another."""
    runtime.symbols_for("")  # The runtime that is loaded must be this machine's own.
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()

    def switch(other):
        for module in (kernel, machine, target):
            monkeypatch.setattr(module, "host", lambda: other)

    return switch


@pytest.mark.parametrize("other", TARGETS, ids=lambda each: f"{each.system}-{each.cpu}")
def test_kernels_and_the_runtime_build(pretend, other):
    pretend(other)
    build = kernel._build(kernel._Request(module_of(NEST), False, False, True))
    assert build.image.startswith(TARGETS[other])
    for text in (build.llvm_ir, runtime.source_for(other)):
        calls = re.findall(r"\t(?:callq|bl)\t_?(\w+)(?![\w.])", machine.emit_assembly(text))
        unasked = {name for name in calls if f"{name}(" not in text} - c_library_symbols().keys()
        assert unasked <= {"memcpy", "memset", "bzero"}


@pytest.mark.parametrize("other", TARGETS, ids=lambda each: f"{each.system}-{each.cpu}")
def test_a_long_body_of_maths_builds(pretend, other):
    pretend(other)
    steps = "".join(f"  v{k + 1} = v{k} * v{k} + 0.5\n" for k in range(140))
    last = "  x[i] = exp(v140) + sin(v0) + v1 ** v2"
    module = module_of(f"def f(x: float32[64]):\n for i in vector(64):\n  v0 = x[i]\n{steps}{last}")
    build = kernel._build(kernel._Request(module, False, False, True))
    assert f"<{other.vector_bytes // 2} x float>" in build.llvm_ir
    assert build.image.startswith(TARGETS[other])


@pytest.mark.skipif(host().is_aarch64, reason="needs x86-64")
def test_code_for_sse2_alone_runs(pretend):
    pretend(Target(host().triple, "x86-64"))
    calls = [
        (*map(whole_numbers, [(n, 3), n, n], ["f4", "f2", "u1"]), np.zeros(9, "i8"))
        for n in (2, 77)
    ]
    assert "ymm" not in assert_agrees(NEST, *calls).assembly
    x = np.linspace(0.1, 9, 700).reshape(7, 100)
    compiled = eqsat.compile(MATHS, vars={"x": "float64[n, m]"})
    assert "vfmadd" not in compiled.assembly
    np.testing.assert_allclose(compiled(x), (np.exp(-x) * np.sin(x)).sum(axis=1), rtol=1e-12)
