; Between Python objects and machine values. Everything here needs the GIL.

; `structs.py` checks these layouts against the running NumPy.
; The start of NumPy's PyArrayObject: data, rank, sizes, strides, base, dtype, flags, two fields
; that we leave alone, and the memory handler.
%Array = type { [$object_header x i8], ptr, i32, ptr, ptr, ptr, ptr, i32, ptr, ptr, ptr }
; The start of PyArray_Descr: scalar type, kind to type number, flags, item size.
%Dtype = type { [$object_header x i8], ptr, i64, i64, i64 }

@ndarray_type = external global i8
@int_type = external global i8
@float_type = external global i8
@true = external global i8
@false = external global i8
@eqsat_dtype_bool = external global i8
@eqsat_dtype_float64 = external global i8

@eqsat_handler_capsule = global ptr null

declare ptr @PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare i8 @PyArray_EquivTypes(ptr, ptr)
declare double @PyFloat_AsDouble(ptr)
declare i64 @PyLong_AsLongLongAndOverflow(ptr, ptr)
declare i32 @PyTuple_SetItem(ptr, i64, ptr)
declare i32 @PyTraceMalloc_Track(i32, ptr, i64)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)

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

; Whether the span of memory of a written array meets that of another. `kinds` has a byte for each
; argument: 0 for a scalar, 1 for an array that is only read, and 2 for one that is written.
define i1 @eqsat_any_overlap(ptr %arguments, ptr %kinds, i64 %count) {
entry:
  %spans = alloca [2 x i64], i64 %count
  br label %look
look:
  %i = phi i64 [0, %entry], [%i.next, %next]
  %kind_at = getelementptr i8, ptr %kinds, i64 %i
  %kind = load i8, ptr %kind_at
  %is_scalar = icmp eq i8 %kind, 0
  br i1 %is_scalar, label %next, label %measure
measure:
  %object_at = getelementptr ptr, ptr %arguments, i64 %i
  %object = load ptr, ptr %object_at
  %a = call [2 x i64] @span(ptr %object)
  %a_at = getelementptr [2 x i64], ptr %spans, i64 %i
  store [2 x i64] %a, ptr %a_at
  br label %earlier
earlier:
  %j = phi i64 [0, %measure], [%j.next, %weigh], [%j.next, %compare]
  %j.next = add i64 %j, 1
  %is_earlier = icmp ult i64 %j, %i
  br i1 %is_earlier, label %weigh, label %next
weigh:
  %other_at = getelementptr i8, ptr %kinds, i64 %j
  %other = load i8, ptr %other_at
  %product = mul i8 %kind, %other
  %matters = icmp ugt i8 %product, 1
  br i1 %matters, label %compare, label %earlier
compare:
  %b_at = getelementptr [2 x i64], ptr %spans, i64 %j
  %b = load [2 x i64], ptr %b_at
  %a.low = extractvalue [2 x i64] %a, 0
  %a.high = extractvalue [2 x i64] %a, 1
  %b.low = extractvalue [2 x i64] %b, 0
  %b.high = extractvalue [2 x i64] %b, 1
  %low = call i64 @llvm.umax.i64(i64 %a.low, i64 %b.low)
  %high = call i64 @llvm.umin.i64(i64 %a.high, i64 %b.high)
  %meet = icmp ult i64 %low, %high
  br i1 %meet, label %found, label %earlier
next:
  %i.next = add i64 %i, 1
  %more = icmp ult i64 %i.next, %count
  br i1 %more, label %look, label %none
found:
  ret i1 true
none:
  ret i1 false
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
