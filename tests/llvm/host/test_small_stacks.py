import subprocess
import sys

PROGRAM = '''
import threading
import numpy as np
from eqsat.ir.text.module_parser import parse_module
from eqsat.llvm import compile_module

kernel = compile_module(parse_module("""
def f(out: index[n], depth: index):
    for i in parallel(n):
        small = allocate(index[1000])
        large = allocate(index[15000])
        small[i] = i
        large[i] = small[i]
        call(count(depth), r=index)
        out[i] = r + large[i]

def count(k: index):
    if k == 0:
        return 0
    call(count(k - 1), r=index)
    return r + 1
"""))

def run():
    out = np.zeros(900, "i8")
    kernel(out, 50)
    try:
        kernel(out.copy(), -1)
    except RecursionError:
        print(out[-1])

threading.stack_size(128 << 10)  # The least that every platform allows.
thread = threading.Thread(target=run)
thread.start()
'''


def test_a_small_stack_holds_large_buffers_and_ends_a_recursion():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True) == "949\n"
