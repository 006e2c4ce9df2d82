declare ptr @pthread_self()
declare i64 @pthread_get_stackaddr_np(ptr)
declare i64 @pthread_get_stacksize_np(ptr)

; The lowest address of this thread's stack, and its size.
define internal [2 x i64] @stack_extent(i64 %here) {
  %thread = call ptr @pthread_self()
  %top = call i64 @pthread_get_stackaddr_np(ptr %thread)
  %size = call i64 @pthread_get_stacksize_np(ptr %thread)
  %bottom = sub i64 %top, %size
  %extent = call [2 x i64] @extent(i64 %bottom, i64 %size)
  ret [2 x i64] %extent
}
