; How deep nested calls may go. A file for each system supplies `stack_extent`.

@eqsat_stack_key = global [2 x i64] zeroinitializer ; a Py_tss_t, for each thread's floor

; The lowest address at which this thread may start a call.
define ptr @eqsat_stack_limit() {
entry:
  %here = call ptr @llvm.frameaddress(i32 0)
  %address = ptrtoint ptr %here to i64
  %known = call ptr @PyThread_tss_get(ptr @eqsat_stack_key)
  %first_time = icmp eq ptr %known, null
  br i1 %first_time, label %measure, label %limit
measure:
  %extent = call [2 x i64] @stack_extent(i64 %address)
  %bottom = extractvalue [2 x i64] %extent, 0
  %size = extractvalue [2 x i64] %extent, 1
  ; The deepest call still needs room for itself, and for Python if it calls that.
  %quarter = lshr i64 %size, 2
  %margin = call i64 @llvm.umin.i64(i64 %quarter, i64 $stack_margin)
  %above = add i64 %bottom, %margin
  %measured = inttoptr i64 %above to ptr
  call i32 @PyThread_tss_set(ptr @eqsat_stack_key, ptr %measured)
  br label %limit
limit:
  %floor = phi ptr [%known, %entry], [%measured, %measure]
  %budgeted = getelementptr i8, ptr %here, i64 -$stack_budget
  %is_roomy = icmp ugt ptr %budgeted, %floor
  %lowest = select i1 %is_roomy, ptr %budgeted, ptr %floor
  ret ptr %lowest
}

define internal [2 x i64] @extent(i64 %bottom, i64 %size) alwaysinline {
  %with_bottom = insertvalue [2 x i64] poison, i64 %bottom, 0
  %extent = insertvalue [2 x i64] %with_bottom, i64 %size, 1
  ret [2 x i64] %extent
}
