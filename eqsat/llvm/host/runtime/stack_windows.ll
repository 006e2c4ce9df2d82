declare void @GetCurrentThreadStackLimits(ptr, ptr)

; The lowest address of this thread's stack, and its size.
define internal [2 x i64] @stack_extent(i64 %here) {
  %bottom_at = alloca i64
  %top_at = alloca i64
  call void @GetCurrentThreadStackLimits(ptr %bottom_at, ptr %top_at)
  %bottom = load i64, ptr %bottom_at
  %top = load i64, ptr %top_at
  %size = sub i64 %top, %bottom
  %extent = call [2 x i64] @extent(i64 %bottom, i64 %size)
  ret [2 x i64] %extent
}
