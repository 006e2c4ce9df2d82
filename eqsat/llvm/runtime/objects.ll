; Between Python objects and machine values. Everything here needs the GIL.

; The start of NumPy's PyArrayObject: data, rank, sizes, strides, base, dtype, flags, two fields
; that we leave alone, and the memory handler.
%Array = type { [$object_header x i8], ptr, i32, ptr, ptr, ptr, ptr, i32, ptr, ptr, ptr }
; The start of PyArray_Descr: scalar type, kind to type number, flags, item size.
%Dtype = type { [$object_header x i8], ptr, i64, i64, i64 }
; One call of a kernel: the lowest address that its stack may reach, its hooks, the thread state
; while the GIL is released, and its result.
%Call = type { ptr, ptr, ptr, ptr }

@not_implemented = external global i8
@ndarray_type = external global i8
@int_type = external global i8
@float_type = external global i8
@true = external global i8
@false = external global i8
@eqsat_dtype_bool = external global i8
@eqsat_dtype_float64 = external global i8

@one_int = internal constant [2 x i8] c"i\00"
@eqsat_handler_capsule = global ptr null

; One PyMethodDef (METH_FASTCALL) serves every kernel, so it outlives them all.
@kernel_name = internal constant [7 x i8] c"kernel\00"
@eqsat_method = global { ptr, ptr, i32, ptr } { ptr @kernel_name, ptr @dispatch, i32 128, ptr null }

declare ptr @PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare i8 @PyArray_EquivTypes(ptr, ptr)
declare double @PyFloat_AsDouble(ptr)
declare i64 @PyLong_AsLongLongAndOverflow(ptr, ptr)
declare ptr @PyLong_AsVoidPtr(ptr)
declare i32 @PyErr_CheckSignals()
declare ptr @PyErr_Occurred()
declare ptr @PyObject_CallObject(ptr, ptr)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyTuple_SetItem(ptr, i64, ptr)
declare i32 @PyTraceMalloc_Track(i32, ptr, i64)
declare ptr @PyTuple_GetItem(ptr, i64)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)

; Runs a kernel. `hooks` is a tuple: the address of its entry, the function that raises its
; failures, and then the Python functions that it calls.
define internal ptr @dispatch(ptr %hooks, ptr %arguments, i64 %count) {
entry:
  %call = alloca %Call
  %stack_limit = getelementptr i8, ptr %call, i64 -$stack_budget
  %with_limit = insertvalue %Call zeroinitializer, ptr %stack_limit, 0
  %fresh = insertvalue %Call %with_limit, ptr %hooks, 1
  store %Call %fresh, ptr %call
  %address = call ptr @PyTuple_GetItem(ptr %hooks, i64 0)
  %kernel = call ptr @PyLong_AsVoidPtr(ptr %address)
  %status = call i32 %kernel(ptr %call, ptr %arguments, i64 %count)
  call i1 @eqsat_take_gil(ptr %call)
  %result_at = getelementptr %Call, ptr %call, i64 0, i32 3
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
  call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %throw, ptr @one_int, i32 %status)
  br label %failed
failed:
  call void @Py_DecRef(ptr %result)
  ret ptr null
}

define void @eqsat_release_gil(ptr %call) {
  %thread = call ptr @PyEval_SaveThread()
  %thread_at = getelementptr %Call, ptr %call, i64 0, i32 2
  store ptr %thread, ptr %thread_at
  ret void
}

; Takes the GIL back, and says whether it had been released.
define i1 @eqsat_take_gil(ptr %call) {
entry:
  %thread_at = getelementptr %Call, ptr %call, i64 0, i32 2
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

; Runs Python's signal handlers, and says whether one raised. A parallel loop has no `call`.
define i1 @eqsat_is_interrupted(ptr %call) {
entry:
  %in_parallel_loop = icmp eq ptr %call, null
  br i1 %in_parallel_loop, label %skip, label %check
skip:
  ret i1 false
check:
  call i1 @eqsat_take_gil(ptr %call)
  %outcome = call i32 @PyErr_CheckSignals()
  call void @eqsat_release_gil(ptr %call)
  %raised = icmp ne i32 %outcome, 0
  ret i1 %raised
}

define void @eqsat_set_result(ptr %call, ptr %result) {
  %result_at = getelementptr %Call, ptr %call, i64 0, i32 3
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
  %hooks_at = getelementptr %Call, ptr %call, i64 0, i32 1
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

; Puts an item in a new tuple, or drops it if the tuple could not be made.
define void @eqsat_set_item(ptr %tuple, i64 %position, ptr %item) {
entry:
  %absent = icmp eq ptr %tuple, null
  br i1 %absent, label %drop, label %set
set:
  call i32 @PyTuple_SetItem(ptr %tuple, i64 %position, ptr %item)
  ret void
drop:
  call void @Py_DecRef(ptr %item)
  ret void
}

define internal ptr @type_of(ptr %object) alwaysinline {
  %end = getelementptr i8, ptr %object, i64 $object_header
  %field = getelementptr ptr, ptr %end, i64 -1
  %type = load ptr, ptr %field
  ret ptr %type
}

define internal i64 @item_size(ptr %dtype) alwaysinline {
  %field = getelementptr %Dtype, ptr %dtype, i64 0, i32 4
  %size = load i64, ptr %field
  ret i64 %size
}

; Whether `object` is a plain ndarray of this dtype and rank with all these flags. If so, fills
; `view` with its data pointer and then, for each axis, the size and the stride in elements.
define i1 @eqsat_read_array(ptr %object, ptr %dtype, i32 %rank, i32 %flags, ptr %view) {
entry:
  %type = call ptr @type_of(ptr %object)
  %is_array = icmp eq ptr %type, @ndarray_type
  br i1 %is_array, label %check_form, label %refuse
check_form:
  %array = load %Array, ptr %object
  %own_rank = extractvalue %Array %array, 2
  %own_dtype = extractvalue %Array %array, 6
  %own_flags = extractvalue %Array %array, 7
  %shared_flags = and i32 %own_flags, %flags
  %flags_match = icmp eq i32 %shared_flags, %flags
  %ranks_match = icmp eq i32 %own_rank, %rank
  %forms_match = and i1 %flags_match, %ranks_match
  br i1 %forms_match, label %check_dtype, label %refuse
check_dtype:
  %identical = icmp eq ptr %own_dtype, %dtype
  br i1 %identical, label %read, label %compare_dtypes
compare_dtypes:
  %answer = call i8 @PyArray_EquivTypes(ptr %own_dtype, ptr %dtype)
  %equivalent = icmp ne i8 %answer, 0
  br i1 %equivalent, label %read, label %refuse
read:
  %data = extractvalue %Array %array, 1
  %sizes = extractvalue %Array %array, 3
  %strides = extractvalue %Array %array, 4
  %item_size = call i64 @item_size(ptr %dtype)
  %shift = call i64 @llvm.cttz.i64(i64 %item_size, i1 false)
  %pairs = getelementptr ptr, ptr %view, i64 1
  store ptr %data, ptr %view
  br label %look
look:
  %axis = phi i32 [0, %read], [%axis.next, %copy]
  %more = icmp slt i32 %axis, %rank
  br i1 %more, label %copy, label %accept
copy:
  %size_from = getelementptr i64, ptr %sizes, i32 %axis
  %stride_from = getelementptr i64, ptr %strides, i32 %axis
  %size_to = getelementptr [2 x i64], ptr %pairs, i32 %axis, i32 0
  %stride_to = getelementptr [2 x i64], ptr %pairs, i32 %axis, i32 1
  %size = load i64, ptr %size_from
  %bytes = load i64, ptr %stride_from
  %stride = ashr i64 %bytes, %shift
  store i64 %size, ptr %size_to
  store i64 %stride, ptr %stride_to
  %axis.next = add i32 %axis, 1
  br label %look
accept:
  ret i1 true
refuse:
  ret i1 false
}

; Whether the spans of memory of two arrays meet.
define i1 @eqsat_overlap(ptr %first, ptr %second) {
  %a = call [2 x i64] @span(ptr %first)
  %b = call [2 x i64] @span(ptr %second)
  %a.low = extractvalue [2 x i64] %a, 0
  %a.high = extractvalue [2 x i64] %a, 1
  %b.low = extractvalue [2 x i64] %b, 0
  %b.high = extractvalue [2 x i64] %b, 1
  %low = call i64 @llvm.umax.i64(i64 %a.low, i64 %b.low)
  %high = call i64 @llvm.umin.i64(i64 %a.high, i64 %b.high)
  %meet = icmp ult i64 %low, %high
  ret i1 %meet
}

define internal [2 x i64] @span(ptr %object) {
entry:
  %array = load %Array, ptr %object
  %data = extractvalue %Array %array, 1
  %rank = extractvalue %Array %array, 2
  %sizes = extractvalue %Array %array, 3
  %strides = extractvalue %Array %array, 4
  %dtype = extractvalue %Array %array, 6
  %item_size = call i64 @item_size(ptr %dtype)
  %start = ptrtoint ptr %data to i64
  %end = add i64 %start, %item_size
  br label %look
look:
  %axis = phi i32 [0, %entry], [%axis.next, %widen]
  %low = phi i64 [%start, %entry], [%low.next, %widen]
  %high = phi i64 [%end, %entry], [%high.next, %widen]
  %more = icmp slt i32 %axis, %rank
  br i1 %more, label %measure, label %done
measure:
  %size_at = getelementptr i64, ptr %sizes, i32 %axis
  %size = load i64, ptr %size_at
  %is_empty = icmp eq i64 %size, 0
  br i1 %is_empty, label %empty, label %widen
widen:
  %stride_at = getelementptr i64, ptr %strides, i32 %axis
  %stride = load i64, ptr %stride_at
  %last = sub i64 %size, 1
  %reach = mul i64 %last, %stride
  %down = call i64 @llvm.smin.i64(i64 %reach, i64 0)
  %up = call i64 @llvm.smax.i64(i64 %reach, i64 0)
  %low.next = add i64 %low, %down
  %high.next = add i64 %high, %up
  %axis.next = add i32 %axis, 1
  br label %look
empty:
  ret [2 x i64] zeroinitializer
done:
  %with_low = insertvalue [2 x i64] poison, i64 %low, 0
  %span = insertvalue [2 x i64] %with_low, i64 %high, 1
  ret [2 x i64] %span
}

; Reads a Python int that fits in 64 bits.
define i1 @eqsat_read_index(ptr %object, ptr %out) {
entry:
  %overflow = alloca i32
  %type = call ptr @type_of(ptr %object)
  %is_int = icmp eq ptr %type, @int_type
  br i1 %is_int, label %read, label %refuse
read:
  %value = call i64 @PyLong_AsLongLongAndOverflow(ptr %object, ptr %overflow)
  store i64 %value, ptr %out
  %overflowed = load i32, ptr %overflow
  %fits = icmp eq i32 %overflowed, 0
  ret i1 %fits
refuse:
  ret i1 false
}

; Reads a NumPy scalar or 0-d array of this dtype, or the Python float or bool that it matches.
define i1 @eqsat_read_scalar(ptr %object, ptr %dtype, ptr %out) {
entry:
  %view = alloca ptr
  %type = call ptr @type_of(ptr %object)
  %is_float = icmp eq ptr %type, @float_type
  br i1 %is_float, label %python_float, label %try_bool
python_float:
  %number = call double @PyFloat_AsDouble(ptr %object)
  store double %number, ptr %out
  %float_wanted = icmp eq ptr %dtype, @eqsat_dtype_float64
  ret i1 %float_wanted
try_bool:
  %is_true = icmp eq ptr %object, @true
  %is_false = icmp eq ptr %object, @false
  %is_bool = or i1 %is_true, %is_false
  br i1 %is_bool, label %python_bool, label %try_scalar
python_bool:
  %byte = zext i1 %is_true to i8
  store i8 %byte, ptr %out
  %bool_wanted = icmp eq ptr %dtype, @eqsat_dtype_bool
  ret i1 %bool_wanted
try_scalar:
  %scalar_type_at = getelementptr %Dtype, ptr %dtype, i64 0, i32 1
  %scalar_type = load ptr, ptr %scalar_type_at
  %is_scalar = icmp eq ptr %type, %scalar_type
  br i1 %is_scalar, label %numpy_scalar, label %try_array
numpy_scalar:
  %inline = getelementptr i8, ptr %object, i64 $object_header
  br label %copy
try_array:
  %is_array = call i1 @eqsat_read_array(ptr %object, ptr %dtype, i32 0, i32 0, ptr %view)
  br i1 %is_array, label %array, label %refuse
array:
  %held = load ptr, ptr %view
  br label %copy
copy:
  %data = phi ptr [%inline, %numpy_scalar], [%held, %array]
  %item_size = call i64 @item_size(ptr %dtype)
  call void @llvm.memcpy.p0.p0.i64(ptr %out, ptr %data, i64 %item_size, i1 false)
  ret i1 true
refuse:
  ret i1 false
}

; An array that borrows `data`. Strides are in bytes, or null for C order.
define ptr @eqsat_view_array(ptr %dtype, i32 %rank, ptr %sizes, ptr %strides, ptr %data, i32 %flags) {
  call void @Py_IncRef(ptr %dtype)
  %array = call ptr @PyArray_NewFromDescr(
    ptr @ndarray_type, ptr %dtype, i32 %rank, ptr %sizes, ptr %strides, ptr %data, i32 %flags, ptr null)
  ret ptr %array
}

; A writable C-order array that takes over a block from `eqsat_allocate`.
define ptr @eqsat_own_array(ptr %dtype, i32 %rank, ptr %sizes, ptr %block) {
entry:
  %array = call ptr @eqsat_view_array(ptr %dtype, i32 %rank, ptr %sizes, ptr null, ptr %block, i32 $writeable)
  %failed = icmp eq ptr %array, null
  br i1 %failed, label %drop, label %adopt
drop:
  call void @eqsat_free(ptr %block)
  ret ptr null
adopt:
  %flags_at = getelementptr %Array, ptr %array, i64 0, i32 7
  %flags = load i32, ptr %flags_at
  %owning = or i32 %flags, $owns_data
  store i32 %owning, ptr %flags_at
  %handler = load ptr, ptr @eqsat_handler_capsule
  call void @Py_IncRef(ptr %handler)
  %handler_at = getelementptr %Array, ptr %array, i64 0, i32 10
  store ptr %handler, ptr %handler_at
  %size = call i64 @size_of(ptr %block)
  call i32 @PyTraceMalloc_Track(i32 $tracemalloc_domain, ptr %block, i64 %size)
  ret ptr %array
}
