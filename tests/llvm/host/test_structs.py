import ctypes

import pytest

import eqsat
from eqsat.llvm.host import runtime
from eqsat.llvm.host.runtime import structs


@pytest.mark.parametrize(("name", "position"), [("_Array", 2), ("_Array", 9), ("_Dtype", 3)])
def test_a_struct_with_another_layout_is_refused(monkeypatch, name, position):
    fields = list(getattr(structs, name)._fields_)
    fields[position], fields[position + 1] = fields[position + 1], fields[position]
    monkeypatch.setattr(structs, name, type(name, (ctypes.Structure,), {"_fields_": fields}))
    with pytest.raises(eqsat.Error, match="cannot compile for NumPy"):
        runtime._numpy_symbols()
