; One call of a kernel from Python: the GIL, the result, and calls back into Python.

; The hooks, the thread's state while it lacks the GIL, the result, and an exception's values.
%Call = type { ptr, ptr, ptr, [256 x i64] }

@not_implemented = external global i8
@int_and_address = internal constant [3 x i8] c"iK\00"

; One PyMethodDef (METH_FASTCALL) serves every kernel, so it outlives them all.
@kernel_name = internal constant [7 x i8] c"kernel\00"
@eqsat_method = global { ptr, ptr, i32, ptr } { ptr @kernel_name, ptr @dispatch, i32 128, ptr null }

declare ptr @PyLong_AsVoidPtr(ptr)
declare ptr @PyErr_Occurred()
declare ptr @PyObject_CallObject(ptr, ptr)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyTuple_GetItem(ptr, i64)

; Runs a kernel. `hooks` is a tuple: the address of its entry, the function that raises its
; failures, and then the Python functions that it calls.
define internal ptr @dispatch(ptr %hooks, ptr %arguments, i64 %count) {
entry:
  %call = alloca %Call
  %fresh = insertvalue { ptr, ptr, ptr } zeroinitializer, ptr %hooks, 0
  store { ptr, ptr, ptr } %fresh, ptr %call
  %address = call ptr @PyTuple_GetItem(ptr %hooks, i64 0)
  %kernel = call ptr @PyLong_AsVoidPtr(ptr %address)
  %status = call i32 %kernel(ptr %call, ptr %arguments, i64 %count)
  call i1 @eqsat_take_gil(ptr %call)
  %result_at = getelementptr %Call, ptr %call, i64 0, i32 2
  %result = load ptr, ptr %result_at
  switch i32 %status, label %raise [
    i32 0, label %finished
    i32 $mismatch, label %mismatch
    i32 $python_error, label %failed
  ]
finished:
  %error = call ptr @PyErr_Occurred()
  %fine = icmp eq ptr %error, null
  br i1 %fine, label %succeed, label %failed
succeed:
  ret ptr %result
mismatch:
  call void @Py_IncRef(ptr @not_implemented)
  ret ptr @not_implemented
raise:
  %throw = call ptr @PyTuple_GetItem(ptr %hooks, i64 1)
  %values = getelementptr %Call, ptr %call, i64 0, i32 3
  call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %throw, ptr @int_and_address, i32 %status, ptr %values)
  br label %failed
failed:
  call void @Py_DecRef(ptr %result)
  ret ptr null
}

define void @eqsat_release_gil(ptr %call) {
  %thread = call ptr @PyEval_SaveThread()
  %thread_at = getelementptr %Call, ptr %call, i64 0, i32 1
  store ptr %thread, ptr %thread_at
  ret void
}

; Takes the GIL back, and says whether it had been released.
define i1 @eqsat_take_gil(ptr %call) {
entry:
  %thread_at = getelementptr %Call, ptr %call, i64 0, i32 1
  %thread = load ptr, ptr %thread_at
  %released = icmp ne ptr %thread, null
  br i1 %released, label %take, label %done
take:
  call void @PyEval_RestoreThread(ptr %thread)
  store ptr null, ptr %thread_at
  br label %done
done:
  ret i1 %released
}

define void @eqsat_set_result(ptr %call, ptr %result) {
  %result_at = getelementptr %Call, ptr %call, i64 0, i32 2
  store ptr %result, ptr %result_at
  ret void
}

; Calls a hook, consuming the tuple of arguments. False if it raises, or if building them did.
define i1 @eqsat_call_hook(ptr %call, i64 %number, ptr %arguments) {
entry:
  %error = call ptr @PyErr_Occurred()
  %fine = icmp eq ptr %error, null
  br i1 %fine, label %run, label %done
run:
  %hooks_at = getelementptr %Call, ptr %call, i64 0, i32 0
  %hooks = load ptr, ptr %hooks_at
  %hook = call ptr @PyTuple_GetItem(ptr %hooks, i64 %number)
  %returned = call ptr @PyObject_CallObject(ptr %hook, ptr %arguments)
  br label %done
done:
  %result = phi ptr [null, %entry], [%returned, %run]
  call void @Py_DecRef(ptr %arguments)
  call void @Py_DecRef(ptr %result)
  %succeeded = icmp ne ptr %result, null
  ret i1 %succeeded
}
